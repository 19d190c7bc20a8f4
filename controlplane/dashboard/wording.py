"""What a pause asks and what each choice will do, in words for someone who has not seen the code."""

from dataclasses import dataclass

from controlplane.contract.values.cuts import is_cut
from controlplane.contract.words import UNDO, Reason
from sessions.queries.pauses import PauseRow, ShownPause
from sessions.text.calls import Sentence
from sessions.text.wording import brief, words

# The headline, what to do, and the button that leads there.
_REASONS: dict[str, tuple[str, str, str]] = {
    Reason.APPROVAL: ("{step} needs approval", "Nothing is sent until someone approves.", "Review"),
    Reason.IN_DOUBT: (
        "{step} may or may not have happened",
        "Check at the target, then say what you found.",
        "Check",
    ),
    Reason.ERROR: ("{step} failed", "Try again once the cause is mended.", "Decide"),
    Reason.BAD_OUTPUT: (
        "{step} gave a result that was not accepted",
        "Try again, or give the right result.",
        "Decide",
    ),
    Reason.CRASH_LOOP: (
        "{step} keeps stopping its worker",
        "Have a developer look before you try again.",
        "Decide",
    ),
    Reason.DRIFT: (
        "The code no longer matches this session",
        "Have a developer look at the difference.",
        "Compare",
    ),
    Reason.STALE: (
        "Something changed since this session read it",
        "Say whether it should still go on.",
        "Compare",
    ),
    Reason.REPEAT: ("{step} may be a repeat", "Compare it with the earlier calls.", "Decide"),
    Reason.QUESTION: ("A question needs an answer", "The session goes on with your answer.", "Answer"),
    Reason.BUDGET: ("The budget is used up", "Raise it, or end the session.", "Decide"),
    Reason.OPERATOR: ("Paused by hand", "No step begins until someone resumes it.", "Review"),
}
_OF_A_CALL = (Reason.APPROVAL, Reason.IN_DOUBT, Reason.REPEAT)
DECIDED = {
    "approve": "approved",
    "reject": "rejected",
    "happened": "confirmed that it happened",
    "not_happened": "said that it did not happen",
    "check_again": "asked for another check",
    "retry": "asked for another try",
    "edit_again": "took the edit back",
    "supply": "gave the result",
    "fail": "ended the session as failed",
    "continue": "let it go on as recorded",
    "reuse": "chose the earlier result",
    "reuse_another": "chose the result of another call",
    "run_again": "had it sent",
    "answer": "answered",
    "raise": "raised the budget",
    "resume": "resumed the session",
}


@dataclass(frozen=True)
class Asking:
    headline: str
    advice: str
    button: str


@dataclass(frozen=True)
class Choice:
    label: str
    consequence: str
    confirm: str = ""  # the button of a choice that first opens a form
    style: str = ""


_CHOICES = {
    "approve": Choice("Approve", "Sends exactly the call shown here.", style="primary"),
    "edit": Choice(
        "Edit first", "Change a value. You see the change before you approve it.", "Review the change"
    ),
    "reject": Choice(
        "Reject", "Nothing is sent, and the workflow is told your reason.", "Reject the call", "danger"
    ),
    "happened": Choice(
        "It happened", "Nothing is sent again, and the session goes on.", "Record that it happened"
    ),
    "not_happened": Choice(
        "It did not happen",
        "{step} will be sent again{call}. If it did happen, it may then happen twice.",
        "Send it again",
        "danger",
    ),
    "check_again": Choice(
        "Check again", "Runs the workflow's own look-up. With no answer, you are asked again."
    ),
    "retry": Choice("Try again", "Goes on from here. Finished steps do not run again.", style="primary"),
    "edit_again": Choice(
        "Edit again",
        "Takes the edit back. The call waits for approval again, and can be changed or rejected.",
    ),
    "supply": Choice(
        "Give the result", "The session goes on as if {step} had returned it.", "Go on with this result"
    ),
    "fail": Choice(
        "End as failed", "Ends the session for good. Nothing is undone.", "End the session", "danger"
    ),
    "continue": Choice("Go on anyway", "Goes on with what was recorded earlier.", "Go on as recorded"),
    "reuse": Choice("Use the earlier result", "Nothing is sent again.", style="primary"),
    "run_again": Choice(
        "Do it again", "{step} will happen a second time{call}.", "Do it a second time", "danger"
    ),
    "reuse_another": Choice(
        "Use another call's result",
        "Nothing is sent. For when a call with other arguments has already done this job.",
        "Go on with its result",
    ),
    "answer": Choice("Answer", "The session goes on with your answer.", "Send the answer"),
    "raise": Choice("Raise the budget", "The session goes on under the new limit.", "Raise it"),
    "resume": Choice("Resume", "Goes on from the next step.", style="primary"),
}
_COMPARE = Choice(
    "Compare again", "Goes on if the difference has gone, and asks again if not.", style="primary"
)
_CANCELLING = Choice(
    "It did not happen", "Nothing is sent again, as the session is being stopped.", "Record that"
)
_FIRST_TIME = {
    "reuse": Choice(
        "Use the other call's result",
        "Nothing is sent. For when that call has already done this job.",
        "Go on with its result",
    ),
    "run_again": Choice("Send this call", "{step} will happen{call}, besides any listed here.", "Send it"),
}


def _subject(pause: PauseRow) -> str:
    return words(pause.step or pause.session.workflow_id)


def asking(pause: PauseRow) -> Asking:
    headline, advice, button = _REASONS[pause.reason]
    return Asking(headline.format(step=_subject(pause)), advice, button)


def headline(pause: PauseRow, sentence: Sentence) -> str:
    if pause.reason == Reason.APPROVAL:
        return str(sentence)
    return _REASONS[pause.reason][0].format(step=sentence if pause.reason in _OF_A_CALL else _subject(pause))


def line(pause: ShownPause, sentence: Sentence) -> tuple[str, str]:
    """A pause in one line of a list: what it is about, and what more there is room for."""
    row = pause.row
    if row.reason in _OF_A_CALL:
        title, more = str(sentence), "" if sentence.particulars else brief(pause.call or "")
    elif row.reason == Reason.QUESTION:
        title, more = brief(pause.message), ""
    else:
        title, more = asking(row).headline, brief(pause.message)
    return title, beside(title, row.session.workflow_id, row.session.labelled if pause.whole else {}, more)


def beside(title: str, workflow: str, labels: dict[str, str], more: str = "") -> str:
    """What a line adds to its title, to tell whose call it is."""
    texts = [*(brief(value, 60) for value in labels.values()), more]
    return " · ".join(text for text in texts if text not in title) or words(workflow)


def outcome(pause: ShownPause) -> str:
    """What its decider is told."""
    about = f": {pause.sentence}" if pause.row.reason in _OF_A_CALL else ""
    if not pause.row.closed_at:
        return f"You added your approval{about}. It needs another person's too."
    return f"You {DECIDED.get(pause.row.choice, 'decided')}{about}."


def explanation(pause: ShownPause) -> str:
    """The engine's message, without what the headline has said."""
    text = pause.message.removesuffix(f"{pause.row.step} needs approval.")
    if text.startswith(repeated := f"{pause.row.step} may or may not have happened: "):
        return f"Nobody knows its outcome, because {text.removeprefix(repeated)}"
    return text


def choice(shown: ShownPause, name: str, call: str) -> Choice:
    """`call` is the arguments in one line."""
    pause, session = shown.row, shown.row.session
    found = _CHOICES.get(name) or Choice(words(name), "")
    if shown.first_time:
        found = _FIRST_TIME.get(name, found)
    if name == "retry" and pause.reason in (Reason.DRIFT, Reason.STALE):
        return _COMPARE
    if name == "not_happened" and (
        session.cancel_requested or (session.rollback and not pause.key.startswith(UNDO))
    ):
        return _CANCELLING
    consequence = found.consequence.format(step=_subject(pause), call=f" ({call})" if call else "")
    if name == "approve" and is_cut(shown.call):
        consequence = "Sends the whole call, with the parts that are not shown here."
    if name == "approve" and pause.approvers - len(pause.approved_by) > 1:
        consequence = "Adds your approval. The call is sent once enough people have approved."
    return Choice(found.label, consequence, found.confirm, found.style)
