"""What a checkpoint notes beside its arguments and result. It is stored as JSON, under these very names."""

from typing import Annotated, Any, NotRequired

from typing_extensions import TypedDict


class FilesNote(TypedDict):
    """What a call found in a workspace, and left there."""

    nth: int  # the number of the latest change that it saw; its own is the next
    before: str  # a tree's id
    after: NotRequired[str]  # once its files are saved
    changes: NotRequired[str]  # the blob that lists them, if it made any


class Facts(TypedDict, total=False):
    # Waiting and retrying. Times are on the journal's clock.
    until: float  # when a timer ends, a wait times out, or the next try is due
    failures: int  # retries spent
    failing_since: float
    retrying_long: bool  # its owner has been told

    # The result.
    loose: bool  # it does not fit the return annotation, and comes back as it went in
    verified: bool
    by: str  # who gave it, or rejected the call
    corrected: bool  # typed as JSON for a fork
    child: str  # the session that was spawned, or is waited for

    # An effect, and what is known while its outcome is not.
    defined_in: str  # its module and qualified name, by which its undo and look-up are found
    idempotent: float  # for how long the target remembers its key, as declared at the first send
    looked: float  # when the look-up was first asked
    unanswered: int  # look-ups that failed
    found: bool  # the look-up gave the result
    cleared: int  # the attempts up to this one are known to have changed nothing

    # People's decisions. A text is the name of who decided.
    gated: bool  # it needs approval, whatever later code says
    uneditable: bool  # its approval takes no edit
    permission: bool  # it is an effect only for its approval or for rules, and has nothing to undo
    waivable: bool  # it needs approval, unless a rule allows it
    approved_by: str
    shown_trees: dict[str, str]  # the workspaces' trees that its approval covers
    previewed: str  # the digest of the preview that its approval covers
    accepted: str  # go on, though the code now passes other arguments
    abandoned: str  # go on, though the code no longer makes this call
    agreed: str  # go by this later reading

    # Forks and rollbacks.
    done_in: str  # the session that really made the call
    reused: str  # its key there, if this call took its result
    shown: list[list[Any]]  # by a `repeat` pause: each precedent's id, its state, and whether it is this call
    offered: str | None  # the precedent that `reuse` takes
    again: str  # who had it sent all the same
    kept_for: str  # a rollback leaves it, since this session relies on it
    undone_in: str  # a rollback leaves it to this session's
    not_undone: list[str]  # the sessions that were left when a child's rollback was cancelled

    # A call inside `cp.workspace`.
    workspaces: dict[str, FilesNote]  # by the key of the checkpoint that opened each
    files_lost: bool  # it was settled without its changes to them

    # Decorators above ours.
    decorators_run: bool  # the first release skipped them
    told: dict[str, int]  # a decorated tool's outcome: how often its branch used each name

    # A step that called a model.
    conversation: str
    model: str
    moved_to: str  # the model that an operator chose
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    usd: float
    unpriced: bool
    calls: int  # tool outputs in the conversation
    context_calls: int  # those that the model saw whole

    # A LangGraph interrupt.
    interrupt: str
    task: str
    after: str


class _AnyObject:
    """An agent in another language may note facts of its own, so the API takes any."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(dict[str, Any])


StoredFacts = Annotated[Facts, _AnyObject()]
