"""Converting any exception to the API's error response."""

import logging

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.db import OperationalError
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import Resolver404
from ninja.errors import HttpError, ValidationError

from replication.common.api.errors import ApiError, Detail
from replication.common.errors import DomainError

_logger = logging.getLogger(__name__)


def build_error_response(request: HttpRequest, error: Exception | type[Exception]) -> HttpResponse:
    return _convert_to_api_error(error).build_response()


def _convert_to_api_error(error: object) -> ApiError:
    match error:
        case ApiError():
            return error
        case DomainError():
            return ApiError(409, "refused", str(error))
        case Resolver404():
            return ApiError(404, "not_found", "There is no such path. /api/v1/docs lists them all.")
        case Http404():
            return ApiError(404, "not_found", "There is nothing with that id.")
        case ValidationError():
            details = [
                Detail(where=_format_field_path(field_error["loc"]), message=field_error["msg"])
                for field_error in error.errors[:100]
            ]
            return ApiError(422, "invalid", f"{details[0].where}: {details[0].message}", details)
        case RequestDataTooBig():
            return ApiError(413, "too_large", f"A body holds at most {settings.DATA_UPLOAD_MAX_MEMORY_SIZE:,} bytes.")
        case HttpError():
            return ApiError(400, "malformed", f"The body must be a JSON object in UTF-8. {error.__cause__}")
        case TooManyFieldsSent():
            return ApiError(400, "malformed", "The query has too many parameters.")
    _logger.error("An API call failed", exc_info=True)
    if isinstance(error, OperationalError):
        return ApiError(503, "unavailable", "The database is not answering. Send the same call again.")
    return ApiError(500, "server_error", "The server's log has the details. Repeat a filing only with the same key.")


def _format_field_path(location: tuple[str | int, ...]) -> str:
    """Return the dotted path of an invalid field, without the name of the view's parameter."""
    request_part, *path = location
    return ".".join(map(str, path[1:] if request_part == "body" else path[-1:])) or str(request_part)
