"""The call that a pause is about, as a sentence that is safe to show or send."""

from dataclasses import dataclass
from typing import Any

from controlplane.contract.values.cuts import Cut, CutDict, is_cut, left_of
from controlplane.contract.words import Reason
from sessions.models import Pause
from sessions.privacy.reader import Reader
from sessions.text.calls import Change, Sentence, changes, sentence


@dataclass(frozen=True)
class Call:
    asked: dict[str, Any]
    edits: dict[str, Any]  # an earlier approver's

    @property
    def sent(self) -> dict[str, Any]:
        sent, left = {**self.asked, **self.edits}, left_of(self.asked) + left_of(self.edits)
        return CutDict(sent).lacking(left) if left else sent


def call_of(pause: Pause, reader: Reader) -> Call:
    """Unmasked, and cut if the reader cuts."""
    edits = reader.unmasked(pause, "value") if pause.reason == Reason.APPROVAL else None
    asked = reader.unmasked(pause, "arguments", place=f"{pause.id}/arguments")
    return Call({} if asked is None else asked, {} if edits is None else edits)


def sentence_of(pause: Pause, reader: Reader) -> Sentence:
    """As it would be sent, with an earlier approver's edits."""
    arguments = reader.mask(call_of(pause, reader.previewing()).sent)
    # A team that decides may not see the session.
    labels = reader.mask({} if pause.teams else pause.session.labelled)
    return sentence(pause.step or pause.session.workflow_id, arguments, list(labels.values()))


def edits_of(pause: Pause, reader: Reader) -> list[Change]:
    """What an approver has changed, masked. A change past a cut is found too."""
    if pause.reason != Reason.APPROVAL or not pause.value:
        return []
    call = call_of(pause, reader)
    if isinstance(call.sent, Cut) or any(is_cut([new, call.asked.get(k)]) for k, new in call.edits.items()):
        call = call_of(pause, reader.in_full)
    return changes(call.asked, call.edits, reader.mask)
