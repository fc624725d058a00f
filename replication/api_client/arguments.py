"""The arguments of `mirrordeck request`. The request body comes from options, a JSON file, or both."""

import argparse
import json
import re
import sys
from itertools import zip_longest
from pathlib import Path
from typing import NoReturn

import msgspec

from replication.plans.domain.actions import ACTIONS

_EPILOG = """\
MIRRORDECK_URL names the server, and MIRRORDECK_TOKEN holds the API token.

exit status:
  0  the job is done (with --preview: nothing blocks it; with --no-wait: filed)
  1  the job failed or was cancelled, for at least one pair
  2  wrong usage, address, token or body, or a key that cannot be used again
  3  a check or a rule refused it; nothing was filed
  4  the request was rejected, withdrawn or voided
  5  time ran out, or the wait was interrupted; the request or job goes on
  6  the server stayed unreachable; run again with the same key"""
_SECONDS_BY_UNIT = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PATTERN = re.compile(r"(?P<amount>[0-9]{1,6}) ?(?P<unit>[smhd]|(?:sec|second|min|minute|hr|hour|day)s?)")
# The options that become the body's field of the same name.
_BODY_OPTION_NAMES = ("action", "reason", "ticket", "group", "overrides", "hold", "force", "backup", "vaults")
# The body's fields that a preview does not accept.
_SUBMISSION_FIELD_NAMES = ("reason", "ticket", "hold", "window")


class _RedactingArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Exit with `message`, without any API token that was passed as an argument."""
        super().error(re.sub(r"mdk_\w+", "(a token, which belongs in MIRRORDECK_TOKEN)", message))


def _parse_duration_seconds(text: str) -> int:
    match = _DURATION_PATTERN.fullmatch(text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError("give a number with its unit, such as 90s, 30m or 2h")
    return int(match["amount"]) * _SECONDS_BY_UNIT[match["unit"][0]]


def _parse_idempotency_key(text: str) -> str:
    if not re.fullmatch(r"[!-~]{1,200}", text.strip()):
        raise argparse.ArgumentTypeError("give 1 to 200 printable ASCII characters, with no spaces")
    return text.strip()


def _read_json_file(path: str) -> dict[str, object]:
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        return msgspec.convert(json.loads(content), dict[str, object])
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"{path} is not a JSON object: {error}") from error


def parse_arguments(arguments: list[str]) -> tuple[argparse.Namespace, dict[str, object]]:
    """Return the options and the request body. Exit with status 2 if `arguments` is invalid."""
    parser = _build_parser()
    options = parser.parse_args(arguments)
    if options.overwrite and len(options.overwrite) != len(options.keep):
        parser.error("give one --overwrite for each --keep, in the same order")
    body = _build_body(options)
    if duplicate_names := body.keys() & options.file.keys():
        parser.error(f"the file and the command line both give the {min(duplicate_names)}")
    body |= options.file
    if "action" not in body or "pairs" not in body:
        parser.error("give an ACTION and --keep, or a --file with an action and pairs")
    if options.preview:
        return options, {name: value for name, value in body.items() if name not in _SUBMISSION_FIELD_NAMES}
    if "reason" not in body:
        parser.error("say why with --reason, for the approver")
    return options, body


def _build_body(options: argparse.Namespace) -> dict[str, object]:
    body = {name: getattr(options, name) for name in _BODY_OPTION_NAMES if getattr(options, name) is not None}
    if options.keep:
        body["pairs"] = [
            {"keep": kept_volume, "overwrite": overwritten_volume}
            for kept_volume, overwritten_volume in zip_longest(options.keep, options.overwrite)
        ]
    return body


def _build_parser() -> argparse.ArgumentParser:
    parser = _RedactingArgumentParser(
        prog="mirrordeck request",
        description="File a request, print the link for approvers, and wait for its job.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "action", nargs="?", type=str.lower, choices=list(ACTIONS), metavar="ACTION", help=", ".join(ACTIONS)
    )
    parser.add_argument(
        "--keep", action="append", default=[], metavar="VOLUME", help="LOCATION/VOLUME to keep; once for each pair"
    )
    parser.add_argument(
        "--overwrite", action="append", default=[], metavar="VOLUME", help="its other end, if the action erases it"
    )
    parser.add_argument("--file", type=_read_json_file, default={}, help="the request as JSON, or - for standard input")
    parser.add_argument("--reason", help="why, for the approver")
    parser.add_argument("--ticket", help="a ticket's id or address")
    parser.add_argument("--group", help="a group whose waves order the job")
    parser.add_argument(
        "--override", action="append", dest="overrides", metavar="CHECK", help="accept a blocking check"
    )
    parser.add_argument(
        "--hold", action="store_const", const=True, help="once approved, wait until the token's owner commits it"
    )
    parser.add_argument(
        "--no-force", action="store_const", const=False, dest="force", help="never force a promote's stop"
    )
    parser.add_argument("--no-backup", action="store_const", const=False, dest="backup", help="skip the safety backup")
    parser.add_argument(
        "--vault", action="append", dest="vaults", metavar="ID", help="for the backup of a volume that has no vault"
    )
    parser.add_argument(
        "--idempotency-key",
        type=_parse_idempotency_key,
        metavar="KEY",
        help="a second run with it follows the first run's request",
    )
    parser.add_argument("--preview", action="store_true", help="show the plan and its checks, and file nothing")
    parser.add_argument("--no-wait", action="store_true", help="stop once the request is filed")
    parser.add_argument(
        "--timeout", type=_parse_duration_seconds, default="2h", metavar="TIME", help="how long to wait (default: 2h)"
    )
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON, and progress to standard error")
    return parser
