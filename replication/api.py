"""Assembles the features' routers into `/api/v1/`, and serves its public OpenAPI document and reference page."""

from functools import cache
from operator import itemgetter

import msgspec
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import ImproperlyConfigured
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import Resolver404, URLResolver, path, re_path
from django.urls.resolvers import RoutePattern
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from ninja import NinjaAPI
from ninja.errors import HttpError, ValidationError
from ninja.operation import Operation
from ninja.parser import Parser

import replication.audit.api
import replication.failover.api.plans
import replication.failover.api.requests
import replication.groups.api
import replication.inventory.api
import replication.jobs.api
import replication.monitoring.api.readiness
import replication.terraform.api
from replication.api_schema_names import PUBLIC_SCHEMA_NAMES
from replication.authentication.tokens.api import Bearer
from replication.authentication.tokens.domain import TokenScope
from replication.common.api.errors import ApiError, Error, build_method_not_allowed_response
from replication.common.api.exception_handlers import build_error_response
from replication.common.api.reference import OpenApiDocument
from replication.monitoring.api.metrics import export_metrics

API_ROOT = "/api/v1/"
_NUL_MESSAGE = "A NUL character cannot be part of any value."
_ROUTERS = [
    replication.inventory.api.router,
    replication.groups.api.router,
    replication.monitoring.api.readiness.router,
    replication.failover.api.plans.router,
    replication.failover.api.requests.router,
    replication.jobs.api.router,
    replication.audit.api.router,
    replication.terraform.api.router,
]


class _JsonParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, object]:
        if rb"\u0000" in request.body.replace(rb"\\", b""):
            raise ValueError(_NUL_MESSAGE)
        return msgspec.json.decode(request.body, type=dict[str, object])


class _Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__


def _build_api() -> NinjaAPI:
    ninja_api = _Api(title="Mirrordeck", version="1", openapi_url=None, parser=_JsonParser())
    for router in _ROUTERS:
        ninja_api.add_router("", router)
    for exception_type in (Exception, Http404, HttpError, ValidationError):
        ninja_api.add_exception_handler(exception_type, build_error_response)
    return ninja_api


def _collect_scopes() -> dict[tuple[str, str], TokenScope]:
    """Return the token scope of each operation, by HTTP method and route.

    Raise `ImproperlyConfigured` if an operation has none, which prevents the server from starting.
    """
    scopes = {}
    for router in _ROUTERS:
        for route, path_view in router.path_operations.items():
            for operation in path_view.operations:
                (authenticator,) = operation.auth_callbacks or [router.auth]
                if not isinstance(authenticator, Bearer):
                    raise ImproperlyConfigured(f"The API operation {route} names no scope.")
                scopes[operation.methods[0], route.strip("/")] = authenticator.scope
    return scopes


api = _build_api()
OPERATION_SCOPES = _collect_scopes()
_OPERATION_RESOLVER = URLResolver(RoutePattern(""), [url for url in api.urls[0] if str(url.pattern)])


@csrf_exempt
@login_not_required
def dispatch_api_request(request: HttpRequest, path: str) -> HttpResponseBase:
    """Call the operation at `path`. An unknown path or method gets the same JSON body as any other error."""
    try:
        if "\0" in path or "%00" in request.META.get("QUERY_STRING", ""):
            raise ApiError(400, "malformed", _NUL_MESSAGE)
        match = _OPERATION_RESOLVER.resolve(path.removesuffix("/"))
    except (ApiError, Resolver404) as error:
        return build_error_response(request, error)
    response: HttpResponseBase = match.func(request, **match.kwargs)
    return build_method_not_allowed_response(response["Allow"]) if response.status_code == 405 else response


@cache
def _build_openapi_document() -> bytes:
    document = api.get_openapi_schema(path_prefix=API_ROOT)
    error_schema = Error.model_json_schema(ref_template="#/components/schemas/{model}")
    document["components"]["schemas"] |= error_schema.pop("$defs") | {"Error": error_schema}
    error_content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for (method, route), scope in OPERATION_SCOPES.items():
        operation = document["paths"][API_ROOT + route][method.lower()]
        operation["security"] = [{"Bearer": [scope]}]
        operation["responses"]["default"] = {"description": "An error", "content": error_content}
    # Remove unreferenced schemas: Ninja lists a query's class, although its fields have become parameters.
    document_json = msgspec.json.encode(dict(document)).decode()
    document["components"]["schemas"] = {
        name: schema
        for name, schema in document["components"]["schemas"].items()
        if f'/schemas/{name}"' in document_json
    }
    return _apply_public_schema_names(msgspec.json.encode(dict(document)))


def _apply_public_schema_names(document_json: bytes) -> bytes:
    """Replace each internal class name wherever it is a schema's key or title, or ends a reference."""
    for class_name, public_name in PUBLIC_SCHEMA_NAMES.items():
        for prefix in '"/':
            document_json = document_json.replace(f'{prefix}{class_name}"'.encode(), f'{prefix}{public_name}"'.encode())
    return document_json


@csrf_exempt
@login_not_required
def get_openapi_document(request: HttpRequest) -> HttpResponse:
    if request.method != "GET":
        return build_method_not_allowed_response("GET")
    return HttpResponse(_build_openapi_document(), content_type="application/json")


@login_not_required
@require_safe
def show_api_reference(request: HttpRequest) -> HttpResponse:
    """Render the reference on the server, because the content security policy blocks Swagger UI and Redoc."""
    document = msgspec.json.decode(_build_openapi_document(), type=OpenApiDocument)
    endpoints = [
        {"tag": operation.tags[0], "method": method.upper(), "path": route, "operation": operation}
        for route, operations in document.paths.items()
        for method, operation in operations.items()
    ]
    schemas = sorted(document.components["schemas"].items(), key=itemgetter(0))
    return render(request, "api_reference.html", {"endpoints": endpoints, "schemas": schemas})


urlpatterns = [
    path("metrics", export_metrics, name="metrics"),
    path("api/v1/openapi.json", get_openapi_document, name="api-schema"),
    path("api/v1/docs", show_api_reference, name="api-docs"),
    re_path(r"^api/v1/(?P<path>[\s\S]*)\Z", dispatch_api_request, name="api"),
]
