from typing import Any

from ninja import Query, Router

from controlplane.api.auth import Request
from controlplane.api.bodies import NO_NOTE, Note
from controlplane.api.operations import StallDetail, stall_detail, stalls
from controlplane.api.paging import Page, Paging, page
from sessions import fleet
from sessions.actions import hold
from sessions.actions.start import find_workflow
from sessions.sheets import Sheet, sheets

router = Router(tags=["Workflows"])


@router.get("/workflows/{name}/sheet", response=Sheet)
def get_recovery_sheet(request: Request, name: str) -> Sheet:
    """Who answers for the workflow, how each effect recovers, and the gaps."""
    return sheets([find_workflow(name)])[0]


@router.post("/workflows/{name}/hold", response=Sheet)
def hold_workflow(request: Request, name: str, body: Note = NO_NOTE) -> Sheet:
    """Hold all its sessions at their next step. New ones are accepted, and wait."""
    return sheets([hold.hold(request.auth, name, note=body.note)])[0]


@router.delete("/workflows/{name}/hold", response=Sheet)
def lift_hold(request: Request, name: str) -> Sheet:
    return sheets([hold.release(request.auth, name)])[0]


@router.get("/workers", response=list[fleet.WorkerStatus], tags=["Workers"])
def list_workers(request: Request) -> list[fleet.WorkerStatus]:
    """The workers that are there, and the last few that stopped."""
    return fleet.workers()


@router.get("/stalls", response=Page[StallDetail], tags=["Workers"])
def list_stalls(request: Request, query: Query[Paging]) -> dict[str, Any]:
    """Sessions that should be moving and are not, oldest first."""
    return page(stalls(), query, stall_detail)
