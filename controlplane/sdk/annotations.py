"""Turning decoded values back into the classes that a function's annotations name."""

import dataclasses
import enum
import functools
import sys
import types
import typing
from collections import abc
from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from typing_extensions import is_typeddict

from sessions.values import Record
from sessions.values.codec import fields_of


class Misfit(ValueError):
    """A value is not what its annotation says."""


def hints_of(owner: Any) -> dict[str, Any]:
    """A function's or class's annotations. One that cannot be resolved counts as absent."""
    try:
        return typing.get_type_hints(owner, include_extras=True)
    except Exception:
        scope = getattr(owner, "__globals__", None) or vars(sys.modules.get(owner.__module__, typing))
    hints: dict[str, Any] = {}
    for name, written in getattr(owner, "__annotations__", {}).items():
        alone = types.SimpleNamespace(__annotations__={name: written})
        try:
            hints |= typing.get_type_hints(alone, dict(scope), include_extras=True)
        except Exception:
            continue
    return hints


_class_hints = functools.lru_cache(1024)(hints_of)


def rebuild(annotation: Any, value: Any, path: str) -> Any:
    """The value as it went in. Nothing is converted, and no constructor or validator runs again."""
    if annotation is Any or annotation is type(value):
        return value
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, typing.Required, typing.NotRequired):
        return rebuild(parts[0], value, path)
    if origin in (Union, types.UnionType):
        return _one_of(annotation, parts, value, path)
    if origin is Literal:
        for option in parts:
            if (option.value if isinstance(option, enum.Enum) else option) == value:
                return option
        raise _misfit(annotation, value, path)
    if alias := getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None):
        return rebuild(alias, value, path)
    kind = type(None) if annotation is None else origin or annotation
    if not isinstance(kind, type) or kind is object or getattr(kind, "_is_protocol", False):
        return value
    if is_typeddict(kind) and isinstance(value, dict):
        hints = _class_hints(kind)
        return {key: rebuild(hints.get(key, Any), item, f"{path}[{key!r}]") for key, item in value.items()}
    if not is_typeddict(kind) and isinstance(value, kind):
        return _items(parts, value, path) if parts else value
    if kind is float and isinstance(value, int):
        return value
    return _instance(kind, parts, value, path)


def _one_of(annotation: Any, options: tuple[Any, ...], value: Any, path: str) -> Any:
    if isinstance(value, Record):  # a class before a plain dict, and one with just these fields first
        options = tuple(
            sorted(options, key=lambda o: (_fields(o) is None, set(_fields(o) or ()) != set(value)))
        )
    for option in options:
        try:
            return rebuild(option, value, path)
        except Misfit:
            continue
    raise _misfit(annotation, value, path)


def _items(parts: tuple[Any, ...], value: Any, path: str) -> Any:
    if isinstance(value, dict) and len(parts) == 2:
        return {rebuild(parts[0], k, path): rebuild(parts[1], v, f"{path}[{k!r}]") for k, v in value.items()}
    if not isinstance(value, list | tuple | abc.Set):
        return value
    if len(parts) == 1 or parts[-1] is ...:
        parts = (parts[0],) * len(value)
    if len(parts) != len(value):
        raise Misfit(f"{path} has {len(value)} items, not {len(parts)}")
    built = [
        rebuild(part, item, f"{path}[{n}]") for n, (part, item) in enumerate(zip(parts, value, strict=True))
    ]
    return typing.cast(Any, type(value))(built)


def _fields(kind: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(kind):
        hints = _class_hints(kind)  # type: ignore[arg-type]
        return {field.name: hints.get(field.name, Any) for field in dataclasses.fields(kind)}
    if isinstance(kind, type) and hasattr(kind, "model_construct"):
        model: Any = kind
        if not model.__pydantic_complete__:
            model.model_rebuild(raise_errors=False)
        return {name: field.annotation for name, field in model.model_fields.items()}
    return None


def _filled(hint: Any, variables: dict[Any, Any]) -> Any:
    if isinstance(hint, typing.TypeVar):
        return variables.get(hint, Any)
    open_places = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
    return hint[tuple(variables.get(place, Any) for place in open_places)] if open_places else hint


def _instance(kind: Any, parts: tuple[Any, ...], value: Any, path: str) -> Any:
    fields = _fields(kind)
    if fields is not None and isinstance(value, dict):
        if variables := dict(zip(getattr(kind, "__parameters__", ()), parts, strict=False)):
            fields = {name: _filled(hint, variables) for name, hint in fields.items()}
        given = {name: rebuild(fields.get(name, Any), item, f"{path}.{name}") for name, item in value.items()}
        return (_dataclass if dataclasses.is_dataclass(kind) else _model)(kind, given, path)
    try:
        if issubclass(kind, enum.Enum | PurePath):
            return kind(value)
        if issubclass(kind, tuple) and hasattr(kind, "_fields") and isinstance(value, tuple):
            hints = _class_hints(kind)
            return kind(*_items(tuple(hints.get(name, Any) for name in kind._fields), value, path))
        if kind.__module__.startswith(("pydantic", "ipaddress")):
            return _adapter(kind).validate_python(value)
    except (ValueError, TypeError):
        pass
    raise _misfit(kind, value, path)


def _dataclass(kind: Any, given: dict[str, Any], path: str) -> Any:
    built = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name in given:
            item = given.pop(field.name)
        elif field.default_factory is not dataclasses.MISSING:
            item = field.default_factory()
        elif (item := field.default) is dataclasses.MISSING:
            raise Misfit(f"{path} lacks the field {field.name!r} of {kind.__name__}")
        object.__setattr__(built, field.name, item)
    if given:
        raise Misfit(f"{path} has the field {next(iter(given))!r}, which {kind.__name__} lacks")
    return built


def _model(kind: Any, given: dict[str, Any], path: str) -> Any:
    fields = kind.model_fields
    if missing := [name for name, field in fields.items() if field.is_required() and name not in given]:
        raise Misfit(f"{path} lacks the field {missing[0]!r} of {kind.__name__}")
    if (extra := given.keys() - fields.keys()) and kind.model_config.get("extra") != "allow":
        raise Misfit(f"{path} has the field {min(extra)!r}, which {kind.__name__} lacks")
    # A field left at a default of None counts as unset, so that a provider's SDK does not send it back.
    chosen = {
        name for name, item in given.items() if item is not None or name in extra or fields[name].default
    }
    built = kind.model_construct(chosen, **given)
    built.__dict__.update({name: item for name, item in given.items() if name in fields})
    return built


def _misfit(annotation: Any, value: Any, path: str) -> Misfit:
    wanted = annotation.__name__ if isinstance(annotation, type) else str(annotation).replace("typing.", "")
    return Misfit(
        f"{path} is a {'record' if isinstance(value, Record) else type(value).__name__}, not {wanted}"
    )


def require_alike(original: Any, rebuilt: Any, path: str) -> None:
    """Refuse a value whose classes its annotation did not bring back."""
    if type(original) is not type(rebuilt):
        name = type(original).__qualname__
        raise Misfit(f"{path} is a {name}, but the return annotation does not say so; name {name} there")
    if (fields := fields_of(original)) is not None:
        original, rebuilt = fields, fields_of(rebuilt)
    if isinstance(original, dict):
        for (key, item), other in zip(original.items(), rebuilt.values(), strict=False):
            require_alike(item, rebuilt.get(key, other), f"{path}[{key!r}]")
    elif isinstance(original, list | tuple):
        for index, (item, other) in enumerate(zip(original, rebuilt, strict=True)):
            require_alike(item, other, f"{path}[{index}]")


def require_rebuilt(value: Any, path: str) -> None:
    """Refuse a stored value in which some dataclass or model has not got its class back."""
    if place := _first_record(value, path):
        raise Misfit(f"{place} had a class, but the return annotation does not say which")


def _first_record(value: Any, path: str) -> str | None:
    if isinstance(value, Record):
        return path
    if isinstance(parts := fields_of(value) or value, dict | list | tuple):
        for key, item in parts.items() if isinstance(parts, dict) else enumerate(parts):
            if place := _first_record(item, f"{path}[{key!r}]"):
                return place
    return None


def offers_choice(annotation: Any) -> bool:
    """Whether it holds a union such as `Path | str`, under which a plain value could pass for a class."""
    parts = [part for part in get_args(annotation) if part is not type(None)]
    is_union = get_origin(annotation) in (Union, types.UnionType)
    return (is_union and len(parts) > 1) or any(map(offers_choice, parts))


def accept(annotation: Any, value: Any, path: str) -> Any:
    """A value that a person or another program sent as JSON, as the annotated type."""
    if annotation is Any:
        return value
    if _first_record(value, path):  # it was an instance already, and a second validation might change it
        with suppress(Misfit):
            return rebuild(annotation, value, path)
    import pydantic

    try:
        return _adapter(annotation).validate_python(value, by_name=True)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        if first["type"] != "string_unicode":  # pydantic refuses half a surrogate pair, and we do not
            raise Misfit(f"{'.'.join([path, *map(str, first['loc'])])}: {first['msg']}") from None
    except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation):
        pass
    return rebuild(annotation, value, path)


def schema_of(annotation: Any) -> dict[str, Any]:
    """The JSON Schema of what `accept` takes; empty if anything goes, or if none can be made."""
    if annotation is Any:
        return {}
    try:
        schema: dict[str, Any] = _adapter(annotation).json_schema(schema_generator=_schema_generator())
    except Exception:
        return {}
    return schema


@functools.cache
def _schema_generator() -> Any:
    from pydantic.json_schema import GenerateJsonSchema

    class Generator(GenerateJsonSchema):
        def decimal_schema(self, schema: Any) -> dict[str, Any]:
            """Pydantic's own takes any text, so "1,250" would start a session that can only pause."""
            described = super().decimal_schema(schema)
            for option in described["anyOf"]:
                if option["type"] == "string":
                    option["pattern"] = r"^\s*[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?\s*$"
            return described

    return Generator


def _adapter(annotation: Any) -> Any:
    try:
        return _cached_adapter(annotation)
    except TypeError:  # it cannot be hashed
        return _cached_adapter.__wrapped__(annotation)


@functools.lru_cache(1024)
def _cached_adapter(annotation: Any) -> Any:
    import pydantic

    return pydantic.TypeAdapter(annotation)
