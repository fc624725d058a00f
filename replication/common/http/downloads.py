"""Streaming file downloads, whose memory use does not depend on their size."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from io import StringIO
from itertools import batched, chain

from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header

_CSV_ROWS_PER_CHUNK = 1000
_JSON_LINES_PER_CHUNK = 500


def build_download_response(filename: str, content_type: str, chunks: Iterable[str | bytes]) -> StreamingHttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, filename)}
    return StreamingHttpResponse(chunks, content_type=content_type, headers=headers)


def build_csv_response(filename: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> StreamingHttpResponse:
    return build_download_response(filename, "text/csv; charset=utf-8", _generate_csv_chunks(chain([header], rows)))


def build_json_lines_response(filename: str, lines: Iterator[str]) -> StreamingHttpResponse:
    """Stream `lines` in batches. Each line must end with a newline."""
    chunks = ("".join(batch) for batch in batched(lines, _JSON_LINES_PER_CHUNK, strict=False))
    return build_download_response(filename, "application/jsonl", chunks)


def is_csv_requested(request: HttpRequest) -> bool:
    return request.GET.get("format") == "csv"


def format_csv_timestamp(timestamp: datetime | None) -> str:
    return timestamp.isoformat(timespec="seconds") if timestamp else ""


def _generate_csv_chunks(rows: Iterator[Sequence[object]]) -> Iterator[str]:
    for batch in batched(rows, _CSV_ROWS_PER_CHUNK, strict=False):
        buffer = StringIO()
        csv.writer(buffer).writerows(map(_escape_formula, row) for row in batch)
        yield buffer.getvalue()


def _escape_formula(cell: object) -> object:
    """Prefix an apostrophe if a spreadsheet would evaluate `cell`, which it does even after leading white space."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
