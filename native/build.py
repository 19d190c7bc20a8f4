"""Compiles speedups.c into the wheel. Where it cannot, the wheel is pure Python and works the same."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension

NAME = "_controlplane_speedups"


def _compile(folder: str) -> Path:
    distribution = Distribution({"ext_modules": [Extension(NAME, ["native/speedups.c"])]})
    command: Any = distribution.get_command_obj("build_ext")
    command.build_lib = command.build_temp = folder
    command.ensure_finalized()
    command.run()
    return Path(command.get_ext_fullpath(NAME)).resolve(strict=True)


class Speedups(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = TemporaryDirectory()
        try:
            built = _compile(self._folder.name)
        except Exception as error:  # setuptools' own `optional` lets some failures through
            self.app.display_warning(f"Going on without {NAME}, which could not be built: {error}")
        else:
            build_data.update(pure_python=False, infer_tag=True)
            build_data["force_include"][str(built)] = built.name

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
