"""The API: every module of `routes` adds its `router`."""

from typing import Any

from django.urls import path, re_path
from ninja import NinjaAPI, Swagger
from ninja.operation import Operation

from controlplane.api import errors
from controlplane.api.auth import PEOPLE
from controlplane.api.bodies import ForgivingParser, StrictRenderer
from sessions.plugins import import_all

_ERROR = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
_REFUSED = {
    "description": "Refused. `detail` says why.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}},
}


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> Any:
        schema = super().get_openapi_schema(**options)
        schema["components"]["schemas"]["Error"] = _ERROR
        for methods in schema["paths"].values():
            for operation in methods.values():
                operation["responses"]["4XX"] = _REFUSED
        return schema


api = Api(
    title="controlplane",
    version="1",
    description="Start, watch and steer durable sessions. `controlplane token NAME` makes a token.",
    urls_namespace="api",
    auth=PEOPLE,
    parser=ForgivingParser(),
    renderer=StrictRenderer(),
    docs=Swagger(settings={"validatorUrl": None}),  # or it sends the schema's address to swagger.io
)
for kind in errors.HANDLED:
    api.add_exception_handler(kind, errors.respond)
for module in import_all("controlplane.api.routes"):
    api.add_router("", module.router)

_urls = api.urls
for route in _urls[0]:
    assert route.callback
    route.callback = errors.explaining_methods(route.callback)

urlpatterns = [path("", _urls), re_path("", errors.no_such_route)]
