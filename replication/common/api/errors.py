"""The body of every API error response. The schemas' class names and fields are public, in `openapi.json`."""

from collections.abc import Sequence

from django.http import JsonResponse
from ninja import Field, Schema


class Detail(Schema):
    where: str = Field(description="The field, or for a check the volume to keep.")
    message: str
    check: str = Field(default="", description="The check's name, where one stands in the way.")
    overridable: bool = Field(default=False, description="Whether naming that check in `overrides` accepts it.")


class Error(Schema):
    code: str = Field(description="A stable word for programs.")
    message: str = Field(description="What happened and what to do, for people.")
    details: list[Detail]


class ApiError(Exception):
    """An error that the API returns with the HTTP status `status`."""

    def __init__(self, status: int, code: str, message: str, details: Sequence[Detail] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.body = Error(code=code, message=message, details=list(details))

    def build_response(self) -> JsonResponse:
        headers = {"WWW-Authenticate": "Bearer"} if self.status == 401 else {}
        return JsonResponse(self.body.model_dump(), status=self.status, headers=headers)


def build_method_not_allowed_response(allowed_methods: str) -> JsonResponse:
    response = ApiError(405, "method_not_allowed", f"This path takes {allowed_methods}.").build_response()
    response["Allow"] = allowed_methods
    return response
