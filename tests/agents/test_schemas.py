import datetime
import threading
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest

from controlplane.agents import schemas, transcript


@dataclass
class Address:
    city: str


def ship(
    to: Address,
    day: Annotated[datetime.date, "When it should arrive"],
    json: Literal["air", "sea"] = "sea",
    _kilos: Annotated[float, pydantic.Field(gt=0, description="Weight")] = 1,
): ...


def test_the_schema_follows_the_annotations():
    schema = schemas.Parameters.of(ship).schema
    assert schema["required"] == ["to", "day"] and schema["additionalProperties"] is False
    assert schema["properties"]["day"] == {
        "type": "string",
        "format": "date",
        "description": "When it should arrive",
    }
    assert schema["properties"]["json"]["enum"] == ["air", "sea"]
    assert schema["properties"]["_kilos"]["description"] == "Weight"


def test_arguments_arrive_as_their_types():
    parsed = schemas.Parameters.of(ship).parse({"to": {"city": "Oslo"}, "day": "2030-01-02"})
    assert parsed == {"to": Address("Oslo"), "day": datetime.date(2030, 1, 2)}


def test_every_problem_is_named():
    with pytest.raises(schemas.BadArguments) as caught:
        schemas.Parameters.of(ship).parse({"to": {}, "_kilos": "NaN", "colour": 1})
    assert all(name in str(caught.value) for name in ("to.city", "day", "_kilos", "colour"))


def takes_anything(*values): ...
def takes_a_thread(thread: threading.Thread): ...


@pytest.mark.parametrize("function", [takes_anything, takes_a_thread])
def test_a_function_that_no_model_can_call_is_refused(function):
    with pytest.raises(TypeError, match=f"{function.__name__} cannot be a tool"):
        schemas.Parameters.of(function)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("é", "é"),
        (None, ""),
        ([Address("Oslo"), Decimal("1.10"), float("nan")], '[{"city": "Oslo"}, "1.10", NaN]'),
        ({"\ud83d": "\ud83d"}, '{"\ud83d": "\ud83d"}'),
        (transcript.image(b"GIF89a"), "[image]"),
    ],
)
def test_results_are_shown_as_text(value, shown):
    assert transcript.text_of(schemas.content_of(value)) == shown


def test_a_foreign_schema_is_checked_unless_it_is_broken():
    with pytest.raises(schemas.BadArguments, match="n: 'x' is not of type"):
        schemas.check({"properties": {"n": {"type": "integer"}}}, {"n": "x"})
    assert schemas.check({"properties": {"n": {"$ref": "#/missing"}}}, {"n": "x"}) == {"n": "x"}
