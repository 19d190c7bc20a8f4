"""Keeps our top-level packages `audit` and `sessions` apart from a user's modules of the same names."""

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

OURS = ("audit", "sessions")
_BESIDE = str(Path(__file__).resolve().parent.parent)


def claim() -> None:
    """Import both from beside this package, whatever comes first on the path."""
    for name in OURS:
        spec = importlib.machinery.PathFinder.find_spec(name, [_BESIDE])
        assert spec and spec.loader and spec.origin, f"{name} is missing: install controlplane again."
        if loaded := sys.modules.get(name):
            if Path(getattr(loaded, "__file__", None) or "").resolve() != Path(spec.origin):
                raise ImportError(
                    f"controlplane has a package named {name!r}, and {loaded!r} was imported in its place. "
                    "Rename that module, or move it into a package."
                )
            continue
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
