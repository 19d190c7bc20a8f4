from ninja import Router

from controlplane.api.auth import Request
from controlplane.api.shapes import WorkflowDetail, workflow_detail
from sessions.actions.start import find_workflow
from sessions.models import Workflow

router = Router(tags=["Workflows"])


@router.get("/workflows", response=list[WorkflowDetail])
def list_workflows(request: Request) -> list[WorkflowDetail]:
    return [workflow_detail(workflow) for workflow in Workflow.objects.order_by("name")]


@router.get("/workflows/{name}", response=WorkflowDetail)
def get_workflow(request: Request, name: str) -> WorkflowDetail:
    return workflow_detail(find_workflow(name))
