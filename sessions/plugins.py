"""Packages in which each module is one entry: models, sweeper duties, pages, routes."""

import pkgutil
from importlib import import_module
from types import ModuleType


def import_all(package: str) -> list[ModuleType]:
    """Every public module of `package`, in order of name."""
    names = sorted(found.name for found in pkgutil.iter_modules(import_module(package).__path__))
    return [import_module(f"{package}.{name}") for name in names if not name.startswith("_")]
