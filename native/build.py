"""Compiles speedups.c into the wheel. Where it cannot, the wheel is pure Python and works the same."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from setuptools import Distribution, Extension

NAME = "_controlplane_speedups"


class Speedups(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = TemporaryDirectory()
        extension = Extension(NAME, ["native/speedups.c"], optional=True)
        command: Any = Distribution({"ext_modules": [extension]}).get_command_obj("build_ext")
        command.build_lib = command.build_temp = self._folder.name
        command.ensure_finalized()
        command.run()
        if (built := Path(command.get_ext_fullpath(NAME))).exists():
            build_data.update(pure_python=False, infer_tag=True)
            build_data["force_include"][str(built)] = built.name

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()
