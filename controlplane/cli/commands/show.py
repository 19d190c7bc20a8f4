from typing import TYPE_CHECKING

import click

from controlplane.cli.options import json_option, reading, reading_option, session_id
from controlplane.cli.output import print_fields, print_json, print_table, say, short
from controlplane.contract.words import TO_READ, Status
from controlplane.installation import join

if TYPE_CHECKING:
    from controlplane.api.shapes import PauseDetail, StepDetail
    from sessions.actors import Actor
    from sessions.queries.sessions import ShownSession


@click.command()
@click.argument("session")
@click.option("--step", type=click.IntRange(min=1), metavar="N", help="Show this step in full instead.")
@click.option("--steps", "all_steps", is_flag=True, help="Show all the steps in full instead.")
@json_option
@reading_option
def command(session: str, step: int | None, all_steps: bool, as_json: bool) -> None:
    """Show a session, its steps and its open pauses. The start of an id is enough.

    \b
    Examples:
      controlplane show 3f2a9c1e
      controlplane show 3f2a9c1e --step 2 --json
    """
    join()
    from controlplane.api.shapes import session_detail, step_detail
    from controlplane.contract.errors import NotFound
    from sessions.queries.sessions import show_session
    from sessions.queries.steps import list_steps, step_at

    actor = reading()
    detail = session_detail(actor, session_id(session))
    shown = show_session(actor, detail.id)
    if step or all_steps:
        wanted = [step_at(actor, shown, step)] if step else list_steps(actor, shown)[:]
        found = [step_detail(one) for one in wanted if one]
        if step and not found:
            raise NotFound(f"There is no step {step}: the session has {detail.steps}.")
        if as_json:
            print_json(found[0] if step else found)
            return
        for one in found:
            print_fields(dict(one))
            click.echo()
    elif as_json:
        print_json(detail)
    else:
        cancelling = detail.cancel_requested and not detail.ended_at
        asked = {"cancel_requested": cancelling or None, "rollback": _rollback(actor, shown)}
        print_fields({**dict(detail), "pauses": None, **asked})
        click.echo()
        print_table(
            ["step", "name", "kind", "status", "tries", "result"],
            [
                (s.position, s.name, s.kind, _status(s, shown), len(s.attempts), s.result)
                for s in map(step_detail, list_steps(actor, shown)[:])
            ],
            empty="No steps yet.",
        )
        for pause in detail.pauses:
            _print_pause(pause)


def _rollback(actor: "Actor", session: "ShownSession") -> str:
    from sessions.queries.steps import rollback_progress

    if not (row := session.row).rollback:
        return ""
    if row.cancel_requested or row.ended:
        return "cancelled" if row.cancel_requested else "finished"
    return ", ".join(filter(None, ["under way", rollback_progress(actor, row)]))


def _status(step: "StepDetail", session: "ShownSession") -> str:
    unfinished = step.status in (Status.PENDING, Status.RUNNING)
    return "stopped" if unfinished and session.row.ended else step.status


def _print_pause(pause: "PauseDetail") -> None:
    from controlplane.contract.files.diffs import commits_in
    from controlplane.contract.files.patches import of_commits

    say(f"\nPaused for {pause.reason.replace('_', ' ')}: {pause.message}")
    how = f"controlplane decide {short(pause.id)} {'|'.join(pause.choices)}"
    if pause.value:
        how += f" --seen {pause.edition}"
    call = {"arguments": pause.arguments, "edited": pause.value, "approved_by": ", ".join(pause.approved_by)}
    details = pause.details if isinstance(pause.details, dict) else {}
    diffs = {name: found for name in TO_READ if (found := commits_in(details.get(name)))}
    others = {name: value for name, value in details.items() if name not in diffs}
    print_fields({"step": pause.step, **call, **others, "decide": how}, indent=2)
    for commits in diffs.values():
        say("\n" + "".join(of_commits(commits)))
