from ninja import Router
from pydantic import BaseModel, Field

from controlplane.api.auth import AGENTS_TOO, Request
from sessions.words import Role

router = Router(tags=["People"])


class Caller(BaseModel):
    name: str
    role: Role
    workflows: list[str] | None = Field(description="The scope of an agent's token; null for a person's.")


@router.get("/me", response=Caller, auth=AGENTS_TOO)
def who_am_i(request: Request) -> Caller:
    """Whose token this is."""
    scope = request.auth.workflows
    return Caller(
        name=request.auth.name, role=request.auth.role, workflows=None if scope is None else list(scope)
    )
