"""Types and helpers that API operations share: strict input, and cursor pagination."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Protocol

from django.conf import settings
from django.http import HttpRequest
from ninja import Field, Schema
from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

# A larger id overflows the database's integer type.
PositiveId = Annotated[int, Field(ge=1, le=2**53)]
Timestamp = Annotated[AwareDatetime, Field(gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))]
CaseInsensitive = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class StrictInput(BaseModel):
    """Rejects unknown fields, because ignoring a misspelt one would change the meaning of the request."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class PaginationQuery(StrictInput):
    limit: int = Field(100, ge=1, le=500, description="The most items on a page.")

    @model_validator(mode="before")
    @classmethod
    def _include_unknown_parameters(
        cls, known_parameters: dict[str, object], info: ValidationInfo
    ) -> dict[str, object]:
        """Validate unknown query parameters too. Ninja drops them, so a misspelt filter would match every row."""
        return dict.fromkeys(info.context["request"].GET if info.context else ()) | known_parameters


class Page[Item](Schema):
    items: list[Item]
    next: str | None = Field(description="The path and query of the next page. Null on the last.")


class _Sliceable[Row](Protocol):
    """A QuerySet or a list."""

    def __getitem__(self, index: slice, /) -> Iterable[Row]: ...


def paginate_rows[Item](
    request: HttpRequest,
    rows: _Sliceable[Item],
    limit: int,
    cursor_parameter: str,
    serialize_items: Callable[[list[Item]], object],
    get_cursor_value: Callable[[Item], object] = attrgetter("pk"),
) -> dict[str, object]:
    """Return a `Page` of at most `limit` of `rows`, whose `next` link sets the query parameter `cursor_parameter`.

    `rows` must be ordered by `get_cursor_value`, so that a change between two requests skips and repeats no row.
    """
    fetched_rows = list(rows[: limit + 1])
    next_path = None
    if len(fetched_rows) > limit:
        query = request.GET.copy()
        query[cursor_parameter] = str(get_cursor_value(fetched_rows[limit - 1]))
        next_path = f"{request.path}?{query.urlencode()}"
    return {"items": serialize_items(fetched_rows[:limit]), "next": next_path}


def build_public_url(request: HttpRequest, path: str) -> str:
    """Return the URL of `path` for a browser, which may use a different host from the API client's."""
    public_url = settings.PUBLIC_URL
    return f"{public_url.scheme}://{public_url.netloc}{path}" if public_url else request.build_absolute_uri(path)
