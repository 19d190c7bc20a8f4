"""Importing the modules that define a user's workflows."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from controlplane.names import OURS
from controlplane.sdk.definitions import Workflow, defined_workflows, definition_of
from controlplane.sdk.errors import UsageError


def load(modules: Iterable[str]) -> list[Workflow]:
    """The workflows that these dotted names or .py files define or import."""
    found: dict[Workflow, None] = {}
    for name in modules:
        before = defined_workflows()
        module = import_module(name)
        named = [definition_of(value) for value in vars(module).values()]
        own = [workflow for workflow in defined_workflows() if workflow in named or workflow not in before]
        if not own:
            raise UsageError(f"{name} defines no workflow. Mark a function with @cp.workflow.")
        found |= dict.fromkeys(own)
    return list(found)


def import_module(name: str) -> ModuleType:
    path = Path(f"{name}.py" if name in OURS else name).expanduser()
    if path.suffix == ".py" and not path.is_file():
        raise UsageError(f"There is no file {path.absolute()}.")
    if path.suffix != ".py" and not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(f"{name!r} is neither a dotted name nor a .py file.")
    try:
        if path.suffix == ".py":
            return _import_file(path.resolve())
        _search(Path.cwd())
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        raise UsageError(f"Cannot import {name}: {_explained(error)}") from error


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that a user's email.py cannot stand in for Python's


def _import_file(path: Path) -> ModuleType:
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    _search(root)
    if all(part.isidentifier() for part in parts):
        top = sys.modules.get(parts[0]) or importlib.util.find_spec(parts[0])
        origin = getattr(top, "__file__", None) or getattr(top, "origin", None)
        if origin and Path(origin).resolve() in (path, root / parts[0] / "__init__.py"):
            return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    name = f"_workflows_{abs(hash(path))}"  # its own name is taken, or is none that Python can import
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _explained(error: BaseException) -> str:
    ours = str(Path(__file__).parent)
    stack = traceback.extract_tb(error.__traceback__)
    frames = [f for f in stack if not f.filename.startswith((ours, "<")) and "importlib" not in f.filename]
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    clash = [name for name in OURS if f"'{name}'" in str(error)]
    hint = f" The name {clash[0]!r} is taken by controlplane: rename your module." if clash else ""
    return f"{type(error).__name__}: {error}{place}{hint}"
