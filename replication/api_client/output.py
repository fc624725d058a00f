"""Printing untrusted text to a terminal or a CI log."""

from typing import TextIO


def print_sanitized_line(line: str, output: TextIO) -> None:
    """Print `line` with no line break, escape sequence or `##` command that a terminal or a CI runner would execute."""
    printable_line = "".join(character if character.isprintable() else " " for character in line).replace("##", "# #")
    # The code page of a Windows runner lacks some characters, such as arrows.
    encodable_line = printable_line.encode(output.encoding, "backslashreplace").decode(output.encoding)
    print(encodable_line, file=output, flush=True)
