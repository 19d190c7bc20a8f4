import collections
import enum
import threading
from dataclasses import dataclass, field
from datetime import UTC
from pathlib import Path
from typing import Generic, Literal, NamedTuple, TypeVar

import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import controlplane as cp
from controlplane import testing
from controlplane.contract.values import Store, Unstorable, dumps, loads
from controlplane.contract.values.codec import flat

T = TypeVar("T")
text = st.text(st.characters(exclude_categories=()) | st.sampled_from("\0\ud83d\ude00$"))
scalars = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), text, text.map(lambda t: t * 300), st.binary()),
    *(st.decimals(allow_nan=False), st.uuids(), st.dates(), st.times(), st.timedeltas()),
    st.datetimes(timezones=st.none() | st.just(UTC) | st.timezones()),
)
keys = text | st.integers() | st.sampled_from(["$", "v", None, (1, "a")])
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner)
        | st.lists(inner).map(tuple)
        | st.dictionaries(keys, inner)
        | st.sets(st.integers(0, 7))
    ),
    max_leaves=15,
)
seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@settings(seeded, max_examples=400)
@given(values)
def test_a_value_comes_back_as_it_went_in(value):
    store = Store()
    packed = store.pack(value)
    assert repr(Store(store.unsaved()).unpack(packed)) == repr(loads(dumps(value))) == repr(value)
    assert b"\0" not in packed.encode() + dumps(value).encode()


@settings(seeded, max_examples=200)
@given(st.dictionaries(st.from_regex(r"\w{1,5}", fullmatch=True), st.integers() | text, max_size=3))
def test_the_short_cut_for_flat_values_writes_the_same_text(value):
    assert flat(value) in (None, dumps(value))
    assert flat({"order": 'A"1', "n": 2}) == dumps({"order": 'A"1', "n": 2})


@settings(seeded, max_examples=100)
@given(st.lists(text.map(lambda t: t * 300), max_size=20))
def test_a_text_that_was_read_is_stored_as_a_new_one_would_be(texts):
    store = Store()
    read = store.unpack(store.pack(texts))
    passed_on = {"all": read, "each": dict.fromkeys(read, read[:1])}
    assert store.pack(passed_on) == Store().pack(passed_on)


def test_a_text_that_was_read_counts_towards_the_limit():
    store = Store()
    read = store.unpack(store.pack("é" * 10_000))
    store.pack([read] * 838)
    with pytest.raises(Unstorable, match="16 MiB"):
        store.pack([read] * 839)


@settings(seeded, max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(["add", "add", "change", "drop"]), st.integers(0, 9), text)))
def test_a_list_that_grows_and_changes_in_place_is_recorded_as_it_was_each_time(moves):
    store, history, expected = Store(), [], []
    for move, index, words in moves:
        if move == "add" or not history:
            history.append({"text": words * 100})
        elif move == "change":
            history[index % len(history)]["text"] = words
        else:
            del history[index % len(history)]
        expected.append((store.pack(history, quick=True), repr(history)))
        assert expected[-1][0] == Store().pack(history)
    later = Store(store.unsaved())
    assert all(repr(later.unpack(packed)) == shown for packed, shown in expected)


class Colour(enum.Enum):
    RED = "red"


class Point(NamedTuple):
    x: int
    colour: Colour


@dataclass(frozen=True, slots=True)
class Line:
    cents: int
    path: Path = Path("a/b")
    tags: list[Colour] = field(default_factory=list)


@dataclass
class Page(Generic[T]):
    items: list[T]


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = pydantic.Field(alias="Lives")
    home: pydantic.HttpUrl | None = None
    owner: str | None = "nobody"

    @pydantic.field_validator("lives")
    @classmethod
    def doubled(cls, lives):
        return lives * 2


class Dog(pydantic.BaseModel, extra="allow"):
    kind: Literal["dog"] = "dog"
    lines: list[Line] = []


def seen_by_workflow(annotation, value):
    """What the first run and a replay get from a step that returns `value`."""
    seen = []

    def produce():
        return value

    produce.__annotations__ = {} if annotation is ... else {"return": annotation}
    step = cp.step(produce)
    session = testing.start(cp.workflow(name="flow")(lambda: [seen.append(step()), cp.wait_for("go")]))
    session.signal("go")
    return seen, session


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Line, Line(1, tags=[Colour.RED])),
        (dict[str, Line | None], {"a": Line(1), "b": None}),
        (tuple[Point, ...], (Point(1, Colour.RED),)),
        (
            list[Cat | Dog],
            [Dog(lines=[Line(2)], trick="sit"), Cat(Lives=4, home="https://example.com/a", owner=None)],
        ),
        (dict | Line, Line(3)),
        (dict | Line, {"cents": 3}),
        (Page[Line], Page([Line(1)])),
        (float, 1),
        (dict, None),
    ],
)
def test_classes_are_rebuilt_from_the_annotation(annotation, value):
    seen, session = seen_by_workflow(annotation, value)
    assert (session.pauses, repr(seen)) == ([], repr([value, value]))
    assert seen[0] == value


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.parametrize(
    ("annotation", "make", "complaint"),
    [
        (
            ...,
            lambda: {"line": Line(1)},
            "result['line'] is a Line, but the return annotation does not say so",
        ),
        (Dog, lambda: Line(1), "is a Line"),
        (..., lambda: [1, threading.Lock()], "result[1] is a lock"),
        (..., collections.OrderedDict, "is a OrderedDict"),
        (..., lambda: nested(101), "nested deeper than 100"),
        (..., lambda: "x" * (16 * 2**20 + 1), "over the limit of 16 MiB"),
    ],
)
def test_any_other_value_pauses_and_names_the_place(annotation, make, complaint):
    seen, session = seen_by_workflow(annotation, make())
    assert (seen, session.pause.reason) == ([], "bad_output")
    assert complaint in session.pause.message


def test_input_becomes_the_annotated_types():
    @cp.workflow
    def flow(line: Line, colour: Colour, note: str):
        return [line.path.name, colour.name, note]

    session = testing.start(flow, {"line": {"cents": 1, "path": "x/y"}, "colour": "red", "note": "\ud83d"})
    assert session.result == ["y", "RED", "\ud83d"]
    assert (
        "colour: Input should be 'red'"
        in testing.start(flow, {"line": Line(1), "colour": 5, "note": ""}).pause.message
    )
