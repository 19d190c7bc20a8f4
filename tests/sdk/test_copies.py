"""A change made in place is seen, and the same with the compiled part as without."""

import sys
from array import array
from collections import OrderedDict
from copy import deepcopy
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controlplane.contract.values import Store, Unstorable, copies
from controlplane.contract.values.copies import Copies
from tests.conftest import unavailable

COMPILED = copies.untouched


@pytest.fixture(scope="module")
def untouched():
    return COMPILED or unavailable("Needs a C compiler when the project is installed.")


@pytest.fixture(params=["compiled", "python"], scope="module")
def either(request):
    with pytest.MonkeyPatch.context() as patch:
        compiled = request.getfixturevalue("untouched") if request.param == "compiled" else None
        patch.setattr(copies, "untouched", compiled)
        yield


@dataclass
class Note:
    words: list[str]


def conversation():
    return [{"role": "user", "content": [{"text": f"message {n}"}, []], "seen": {}} for n in range(10)]


def copies_of(items):
    made = Copies()
    made.catch_up(items)
    assert made.common(items) == len(items)  # which notes the dicts' versions
    return made


CHANGES = {
    "a value": lambda m: m.update(role="system"),
    "a deep value": lambda m: m["content"][0].update(text="other"),
    "the last key's name": lambda m: m.update(unseen=m.pop("seen")),
    "a key more": lambda m: m.update(more=1),
    "a key less": lambda m: m.pop("seen"),
    "an item more": lambda m: m["content"].append(None),
    "an item moved inwards": lambda m: m["content"][1].append(m["content"].pop(0)),
    "the order of items": lambda m: m["content"].reverse(),
    "a list for a dict": lambda m: m.update(seen=[]),
    "a tuple for a list": lambda m: m.update(content=tuple(m["content"])),
    "a text for a dict": lambda m: m.update(seen=""),
    "a dict for a text": lambda m: m.update(role={}),
    "itself": lambda m: m["seen"].update(me=m),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_found_wherever_it_lies(either, change):
    for at in range(10):
        known = copies_of(history := conversation())
        CHANGES[change](history[at])
        assert known.common(history) == at


FLAT_CHANGES = {
    "assigned": lambda m: m.__setitem__("role", "system"),
    "updated": lambda m: m.update(role="system"),
    "merged": lambda m: m.__ior__({"role": "system"}),
    "initialised again": lambda m: m.__init__(role="system"),
    "renamed": lambda m: m.setdefault("words", m.popitem()[1]),
    "emptied and filled": lambda m: m.clear() or m.update({"role": "system", "text": "other"}),
}


@pytest.mark.parametrize("change", FLAT_CHANGES)
def test_a_change_that_keeps_a_flat_dicts_size_is_found(either, change):
    known = copies_of(history := [{"role": "user", "text": f"message {n}"} for n in range(10)])
    FLAT_CHANGES[change](history[7])
    assert known.common(history) == known.common(history) == 7


@pytest.mark.parametrize("inner", [[1], {0: 1}])
def test_a_change_inside_a_dicts_only_container_is_found(either, inner):
    known = copies_of(history := ["before", {"inner": deepcopy(inner)}])
    history[1]["inner"][0] = 2
    assert known.common(history) == 1


@pytest.mark.parametrize("own_dict", [False, True])
def test_a_change_made_through_an_attribute_is_found(either, own_dict):
    class Message:
        pass

    message = Message()
    if own_dict:
        message.__dict__ = {}
    for n in range(200):  # often enough for the interpreter to specialise the assignments
        message.text = "first"
        known = copies_of(history := ["before", vars(message)])
        message.text = f"change {n}"
        assert known.common(history) == 1


def test_a_new_dict_at_the_address_of_an_old_one_is_a_change(either):
    known = copies_of(history := [{"n": n} for n in range(10)])
    for at in reversed(range(10)):
        history[at] = None
        history[at] = {"n": -1}
        assert known.common(history) == at


def test_what_is_equal_counts_though_it_is_another_object(either):
    for at in range(10):
        known = copies_of(history := conversation())
        history[at] = OrderedDict(reversed(history[at].items()))
        assert known.common(history) == 10


def test_a_change_inside_another_kind_of_object_is_found(either):
    for other, change in [
        (Note(["a"]), lambda note: note.words.append("b")),
        (("a", []), lambda pair: pair[1].append("b")),
        ({"a"}, lambda words: words.add("b")),
        (bytearray(b"a"), bytearray.clear),
    ]:
        known = copies_of(history := [*conversation(), {"other": other}, "last"])
        assert known.common(history) == 12
        change(other)
        assert known.common(history) == 10


def test_a_new_text_at_the_address_of_an_old_one_is_a_change(either):
    known = copies_of(history := [{"text": "a" * size} for size in range(50, 60)])
    for message in reversed(history):
        size = len(message["text"])
        message["text"] = None  # frees it, unless the copies hold it
        message["text"] = "b" * size
        assert known.common(history) == size - 50


def test_a_list_that_comes_to_contain_itself_is_refused(either):
    store, history = Store(), conversation() * 5
    store.pack(history, quick=True)
    history[9]["seen"]["all"] = history
    with pytest.raises(Unstorable, match="contains itself"):
        store.pack(history, quick=True)


values = st.recursive(
    st.sampled_from(["a", "b", 1, 2**70, None, 0.5, b"c", ("d",)]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=6,
)
moves = st.tuples(st.sampled_from(["add", "add", "add", "inside", "cut"]), st.integers(0, 12), values)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(moves, max_size=25))
def test_it_agrees_with_comparing_item_by_item(either, moves):
    known, history = Copies(), []
    for move, at, value in deepcopy(moves):
        before = deepcopy(history)
        if move == "add" or at >= len(history):
            history.append(value)
        elif move == "cut":
            del history[at:]
        elif type(history[at]) is dict:
            history[at]["x"] = value
        elif type(history[at]) is list:
            history[at][:1] = [value]
        else:
            history[at] = value
        equal = [old == new for old, new in zip(before, history, strict=False)]
        same = [*equal, False].index(False)
        assert known.common(history) == same
        known.keep(same)
        known.catch_up(history)


def test_an_untouched_conversation_needs_no_comparing_in_python(untouched, monkeypatch):
    monkeypatch.setattr(copies, "untouched", untouched)
    known = copies_of(history := conversation())
    known.keep(4)
    known.catch_up(history)
    monkeypatch.delattr(copies, "common")
    assert known.common([*history, "new"]) == 10


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Its dicts have no version.")
def test_a_flat_dict_is_read_only_once(untouched):
    item = {"key": None}
    outline = array("Q", [1 << 2 | 1, 0, id("key"), id(None)])
    assert untouched([item], outline) == 1
    outline[3] = id(True)
    assert untouched([item], outline) == 1
    assert untouched([item.copy()], outline) == 0


def test_the_compiled_part_stays_within_its_outline_and_keeps_no_reference(untouched):
    item = {"key": (inner := [object()])}
    outline = array("Q", [1 << 2 | 1, 0, id("key"), 1 << 2 | 3, id(inner[0])])
    held = [sys.getrefcount(part) for part in (item, inner, inner[0])]
    assert [untouched([item, item], memoryview(outline)[:n]) for n in range(6)] == [0, 0, 0, 0, 0, 1]
    assert [sys.getrefcount(part) for part in (item, inner, inner[0])] == held
    inner[0] = inner
    assert untouched([inner], array("Q", [1 << 2 | 3]) * 1_000_000) == 0
