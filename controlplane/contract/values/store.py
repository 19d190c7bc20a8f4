"""One session's values, with large parts stored once and growing lists stored as their new items."""

import hashlib
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from controlplane.contract.values import blobs
from controlplane.contract.values.blobs import Blob
from controlplane.contract.values.codec import (
    SHARED_LEAF_FROM,
    Detail,
    Encoder,
    Unstorable,
    flat,
    leaf_size,
    untag,
)
from controlplane.contract.values.copies import Copies, common
from controlplane.contract.values.places import Places

_SHARED_FROM = 1024
_REMEMBERED_LISTS = 32
_REMEMBERED_DEPTH = 4
_REMEMBERED_TEXTS = 8
_LONGEST_REMEMBERED = 16_000
_FIELDS = Detail.FIELDS
_UNTAGGED = json.JSONDecoder()


@dataclass(eq=False)
class _List:
    """A large list that was packed lately, and may come again a little longer."""

    digest: str = ""
    texts: list[str] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)  # where each item ends in the list's text
    sizes: list[int] = field(default_factory=list)  # the running total towards the size limit
    copies: Copies = field(default_factory=Copies)
    hasher: Any = None  # has read all but the closing bracket


class _ReadText(NamedTuple):
    """A long string that came out of a blob lately. If it is passed on, it need not be encoded again."""

    value: str  # held, so that its id stays its own
    reference: str
    size: int


_ReadTexts = dict[int, _ReadText]


def _reference(name: str) -> str:
    return f'{{"$":"ref","v":"{name}"}}'


class _Packer(Encoder):
    places: Places
    read: _ReadTexts

    def __init__(self, known: dict[str, Blob], lists: list[_List], detail: Detail) -> None:
        super().__init__(detail)
        self._known, self._lists, self._quick = known, lists, detail is _FIELDS
        self.new: dict[str, Blob] = {}

    def _leaf(self, value: Any, write: Callable[[Any], str]) -> str:
        if (found := self.read.get(id(value))) is None:
            return super()._leaf(value, write)
        self.spend(found.size)
        return found.reference

    def share(self, text: str) -> str:
        return text if len(text) < _SHARED_FROM else self.share_leaf(text)

    def share_leaf(self, text: str) -> str:
        return self._refer(blobs.digest(text), text)

    def _refer(self, name: str, text: str, base: str = "", keep: int = 0) -> str:
        if name not in self._known and name not in self.new:
            self.new[name] = Blob(name, blobs.compress(text), base, keep)
        return _reference(name)

    def sequence(self, value: Any, depth: int) -> str:
        if depth > _REMEMBERED_DEPTH or type(value) is not list:
            return self.share(super().sequence(value, depth))
        start = self.size
        earlier, kept = self._closest(lambda known: known.copies.common(value)) if self._quick else (None, 0)
        if earlier:
            self._lists.remove(earlier)
            self.spend(earlier.sizes[kept - 1])
        texts, sizes = [], []
        for index in range(kept, len(value)):
            texts.append(self.item(value[index], index, depth))
            sizes.append(self.size - start)
        length = sum(map(len, texts)) + len(value) + 1 + (earlier.ends[kept - 1] - kept if earlier else 0)
        if length < _SHARED_FROM:
            return f"[{','.join((earlier.texts[:kept] if earlier else []) + texts)}]"
        if not earlier:
            earlier, kept = self._closest(lambda known: common(texts, known.texts))
            texts, sizes = texts[kept:], sizes[kept:]
            if earlier:
                self._lists.remove(earlier)
        return self._extend(earlier or _List(), kept, value, texts, sizes)

    def _closest(self, shares: Callable[[_List], int]) -> tuple[_List | None, int]:
        best, most = None, 0
        for known in self._lists:
            if len(known.texts) > most and (shared := shares(known)) > most:
                best, most = known, shared
        return best, most

    def _extend(self, known: _List, kept: int, value: list[Any], texts: list[str], sizes: list[int]) -> str:
        if kept == 0 or kept < len(known.texts):
            del known.texts[kept:], known.ends[kept:], known.sizes[kept:]
            known.copies.keep(kept)
            known.hasher = hashlib.sha256(("[" + ",".join(known.texts)).encode() if kept else b"")
        base, keep = (known.digest, known.ends[-1]) if kept else ("", 0)
        tail = ("," if kept else "[") + ",".join(texts) if texts else ""
        known.hasher.update(tail.encode())
        closed = known.hasher.copy()
        closed.update(b"]")
        known.digest = blobs.name_of(closed.digest())
        known.texts += texts
        known.sizes += sizes
        end = keep
        for text in texts:
            end += len(text) + 1
            known.ends.append(end)
        if self._quick:
            known.copies.catch_up(value)
        self._lists.insert(0, known)
        del self._lists[_REMEMBERED_LISTS:]
        return self._refer(known.digest, tail + "]", base, keep)


class _PlacingPacker(_Packer):
    """Stores a name in place of each workspace's path."""

    def encode(self, value: Any, depth: int = 0) -> str:
        return super().encode(self.places.stored(value) if type(value) is str else value, depth)

    def _dict(self, value: dict[Any, Any], depth: int) -> str:
        return self.places.stored_json(super()._dict(value, depth))  # for its keys

    def _notes(self, value: Any, fields: dict[str, Any], depth: int) -> str:
        return self.places.stored_json(super()._notes(value, fields, depth))

    def _with_notes(self, value: Any, notes: Mapping[str, Any], depth: int) -> str:
        return super()._with_notes(self.places.stored(value) if type(value) is str else value, notes, depth)


def _short(value: Any) -> bool:
    if type(value) is str:
        return len(value) < 200 and value.isprintable()
    return value is None or (type(value) in (bool, int, float) and abs(value) < 1e18)


class Store:
    def __init__(
        self, known: Iterable[Blob] = (), fetch: Callable[[str], Iterable[Blob]] | None = None
    ) -> None:
        """`fetch` loads a blob that is not among `known`, and may bring others along."""
        self._known = {blob.digest: blob for blob in known}
        self.size = sum([len(blob.data) for blob in self._known.values()])  # of those and all that it packs
        self._fetch = fetch
        self.places = Places()
        self._unsaved: dict[str, Blob] = {}
        self._lists: list[_List] = []
        self._texts: _ReadTexts = {}
        self._lock = threading.Lock()
        self._decoder = json.JSONDecoder(object_hook=self._untag)

    def pack(
        self, value: Any, name: str = "", *, quick: bool = False, detail: Detail = Detail.ATTRIBUTES
    ) -> str:
        """Short text for `value`, the same whatever was packed before.

        With `quick`, only fields are stored, and a list's leading items are not encoded again if they equal
        those packed earlier. Python's equality cannot tell 1 from 1.0 or True, so it is for a plain step's
        arguments alone.
        """
        return self.pack_noting_classes(value, name, quick=quick, detail=detail)[0]

    def pack_noting_classes(
        self, value: Any, name: str, *, quick: bool = False, detail: Detail = Detail.ATTRIBUTES
    ) -> tuple[str, bool]:
        """Also says whether the value holds instances that only an annotation can rebuild."""
        if (text := flat(value)) and len(text) < _SHARED_FROM:
            return self.places.stored_json(text) if self.places else text, False
        with self._lock:
            kind = _PlacingPacker if self.places else _Packer
            packer = kind(self._known, self._lists, _FIELDS if quick else detail)
            packer.places, packer.read = self.places, {} if self.places else self._texts
            try:
                text = packer.encode(value)
            except BaseException as error:
                self._lists.clear()  # they may name blobs that are now thrown away
                if isinstance(error, Unstorable):
                    error.under(name)
                raise
            self._known.update(packer.new)
            self._unsaved.update(packer.new)
            self.size += sum([len(blob.data) for blob in packer.new.values()])
            return text, packer.needs_annotation

    def unpack(self, text: str | None) -> Any:
        if text is None:
            return None
        if self.places:
            text = self.places.real_json(text)
        tagged = text[:1] != '"' and '"$"' in text  # a long string need not be searched
        return (self._decoder if tagged else _UNTAGGED).raw_decode(text)[0]

    def pack_facts(self, facts: dict[str, Any]) -> dict[str, Any]:
        """Facts fit for `jsonb`: short scalars stay as they are, for SQL to read; the rest is packed."""
        return {
            name: value if _short(value) else {"packed": self.pack(value, name)}
            for name, value in facts.items()
        }

    def unpack_facts(self, facts: dict[str, Any]) -> dict[str, Any]:
        return {name: self.unpack(v["packed"]) if isinstance(v, dict) else v for name, v in facts.items()}

    def unsaved(self) -> list[Blob]:
        with self._lock:
            return list(self._unsaved.values())

    def saved(self, saved: Iterable[Blob]) -> None:
        with self._lock:
            for blob in saved:
                self._unsaved.pop(blob.digest, None)

    def add(self, known: Iterable[Blob]) -> None:
        self._known.update((blob.digest, blob) for blob in known)

    def _untag(self, members: dict[str, Any]) -> Any:
        if "$" not in members:
            return members
        if self.places and members["$"] == "text":
            members["v"] = self.places.real_base64(members["v"])
        return self._referred(members["v"]) if members["$"] == "ref" else untag(members)

    def _referred(self, name: str) -> Any:
        value = self.unpack(text := blobs.read(name, self._find))
        if text[:1] == '"' and SHARED_LEAF_FROM <= len(text) <= _LONGEST_REMEMBERED and not self.places:
            if len(self._texts) >= _REMEMBERED_TEXTS:
                self._texts = {}
            self._texts[id(value)] = _ReadText(value, _reference(name), leaf_size(text))
        return value

    def _find(self, name: str) -> Blob:
        if name not in self._known and self._fetch:
            self.add(self._fetch(name))
        return self._known[name]
