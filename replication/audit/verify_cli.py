"""The arguments of `mirrordeck verify`. Django is loaded only to verify the database, not to verify a file."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
lazy import django
lazy from django.core.management import CommandError, call_command

from replication.audit.domain.signatures import Checkpoint, parse_checkpoints, parse_public_key
from replication.audit.verify_file import FileVerificationError, verify_evidence_file


def main(arguments: Sequence[str]) -> int:
    options = _build_parser().parse_args(arguments)
    if options.file:
        try:
            verify_evidence_file(options.file, options.key, options.head)
        except FileVerificationError as error:
            print(error, file=sys.stderr)
            return 1
        return 0
    django.setup()
    try:
        call_command("verify", trusted_checkpoints=options.head, public_key=options.key)
    except CommandError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "mirrordeck verify", description="Check the audit log, or an evidence file. Exits 0 if it is intact, 1 if not."
    )
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="an evidence file; without one, the log")
    parser.add_argument(
        "--key", type=_parse_key_argument, help="the public key, or a file that holds it (default: this machine's)"
    )
    parser.add_argument(
        "--head",
        type=_parse_head_argument,
        action="extend",
        default=[],
        help="a signed head that you kept, or a file of them",
    )
    return parser


def _parse_key_argument(argument: str) -> Ed25519PublicKey:
    try:
        return parse_public_key(_read_argument(argument))
    except ValueError:
        raise argparse.ArgumentTypeError("expected 64 hexadecimal digits, or a file that holds only those") from None


def _parse_head_argument(argument: str) -> list[Checkpoint]:
    if checkpoints := list(parse_checkpoints(_read_argument(argument))):
        return checkpoints
    raise argparse.ArgumentTypeError("expected a line that starts with mirrordeck-head/, or a file that has one")


def _read_argument(argument: str) -> str:
    """Return the content of the file that `argument` names, or else `argument` itself.

    White space is removed, because email clients wrap long lines.
    """
    path = Path(argument)
    try:
        text = path.read_text("utf-8-sig", "replace") if path.is_file() else argument
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {argument}: {error.strerror}") from None
    return "".join(text.split())
