"""Tables with a header: CSV, spreadsheet cells, Markdown and gcloud's aligned columns."""

import csv
import re
from collections.abc import Iterator, Sequence

from replication.common.errors import DomainError
from replication.inventory.domain.paste.lists import COMMENT_START, parse_list
from replication.inventory.domain.paste.records import NAME_FIELDS, ParsedText, build_record, get_field_name

# Stands for columns that are aligned with spaces.
_ALIGNED = " "
_DELIMITERS = ("\t", ",", ";", "|", "│")
# An empty row, or a border.
_NO_DATA = re.compile(r"[-=+|:,;\"\s─-╿]*")
_SINGLE_WORD_CELL = re.compile(r"\S+")
_MULTI_WORD_CELL = re.compile(r"\S+(?: \S+)*")


def parse_table(lines: Sequence[str]) -> ParsedText | None:
    """Return the rows below the first header in `lines`, or None if there is no header."""
    for header_index, line in enumerate(lines):
        if delimiter := _detect_header_delimiter(line):
            return _parse_from_header(lines, header_index, delimiter)
    return None


def _detect_header_delimiter(line: str) -> str | None:
    if COMMENT_START.match(line.lstrip()) and not re.match(r"#[\t,;]", line):  # "#" also heads a column of row numbers
        return None
    for delimiter in _DELIMITERS:
        if delimiter in line and _is_header(line.split(delimiter)):
            return delimiter
    if COMMENT_START.search(line):
        return None
    # Words in mixed case with single spaces are a sentence, or one heading.
    cells = list(_split_aligned(line).values()) if "  " in line.strip() or line.isupper() else [line]
    return _ALIGNED if _is_header(cells) else None


def _is_header(cells: Sequence[str]) -> bool:
    return any(get_field_name(cell) in NAME_FIELDS for cell in cells)


def _split_aligned(line: str) -> dict[int, str]:
    """Return the cells of `line` by offset. A single space separates cells only if no wider gap does."""
    pattern = _MULTI_WORD_CELL if "  " in line.strip() or get_field_name(line) else _SINGLE_WORD_CELL
    return {match.start(): match[0] for match in pattern.finditer(line)}


def _parse_from_header(lines: Sequence[str], header_index: int, delimiter: str) -> ParsedText:
    parsed = ParsedText()
    for line_number, line in enumerate(lines[:header_index], start=1):
        if COMMENT_START.match(line.lstrip()):
            parsed.comment_line_numbers.append(line_number)
        elif not _NO_DATA.fullmatch(line):
            raise DomainError(
                f"Line {line_number} is above the header on line {header_index + 1}. Remove it, or start it with #.",
                code="paste_text_above_header",
            )
    if get_field_name(lines[header_index]) in ("name", "volume"):  # a list with a heading
        parsed = parse_list(["" if index == header_index else line for index, line in enumerate(lines)])
        parsed.headers.append(lines[header_index].strip())
        return parsed

    if delimiter == _ALIGNED:
        _read_aligned_rows(lines, header_index, parsed)
    else:
        _read_delimited_rows(lines, header_index, delimiter, parsed)
    return parsed


def _read_aligned_rows(lines: Sequence[str], header_index: int, parsed: ParsedText) -> None:
    """Add the rows to `parsed`. A later header starts another table, as in the output of several commands."""
    fields_by_offset: dict[int, str] = {}
    for line_number, line in enumerate(lines[header_index:], start=header_index + 1):
        if _NO_DATA.fullmatch(line):
            continue
        if COMMENT_START.match(line.lstrip()):
            parsed.comment_line_numbers.append(line_number)
            continue
        cells = _split_aligned(line)
        if not fields_by_offset or (line.isupper() and _is_header(list(cells.values()))):
            fields_by_offset = {offset: get_field_name(cell) for offset, cell in cells.items()}
            parsed.headers += cells.values()
            continue
        if len(cells) == len(fields_by_offset):
            field_names = list(fields_by_offset.values())
        elif all(offset in fields_by_offset for offset in cells) and not any(" " in cell for cell in cells.values()):
            field_names = [fields_by_offset[offset] for offset in cells]
        else:
            raise DomainError(
                f"Line {line_number} does not align with the header's columns. Remove it, or paste CSV or JSON.",
                code="paste_column_mismatch",
            )
        parsed.records.append(build_record(zip(field_names, cells.values(), strict=True), f"Line {line_number}"))


def _read_delimited_rows(lines: Sequence[str], header_index: int, delimiter: str, parsed: ParsedText) -> None:
    """Add the rows to `parsed`. A repeated header is skipped."""
    rows = _read_csv(lines, header_index, delimiter)
    _, header = next(rows)
    field_names = [get_field_name(cell) for cell in header]
    parsed.headers += (cell.strip() for cell in header)
    for line_number, cells in rows:
        if cells == header or _NO_DATA.fullmatch("".join(cells)):
            continue
        if COMMENT_START.match(cells[0].lstrip()):
            parsed.comment_line_numbers.append(line_number)
        elif len(cells) > len(header):
            raise DomainError(
                f"Line {line_number} has {len(cells)} columns; the header has {len(header)}.",
                code="paste_column_mismatch",
            )
        else:
            parsed.records.append(build_record(zip(field_names, cells, strict=False), f"Line {line_number}"))


def _read_csv(lines: Sequence[str], header_index: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number of its first line."""
    content = (f"{line}\n" for line in lines[header_index:])
    reader = csv.reader(content, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = header_index + 1
    try:
        for cells in reader:
            yield line_number, cells
            line_number = header_index + reader.line_num + 1
    except csv.Error as error:
        raise DomainError(f"Line {line_number} is not valid CSV: {error}.", code="paste_invalid_csv") from None
