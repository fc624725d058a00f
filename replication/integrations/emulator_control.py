"""A client for the emulator's control API, for the demo panel."""

import json
from http.client import HTTPConnection

from replication.common.errors import DomainError


def call_control_api(address: str, method: str, /, **arguments: object) -> object:
    """Return the result of the control `method`. Raise `DomainError` if the emulator is down or rejects the call."""
    # urllib would send the request through any proxy that the environment sets.
    connection = HTTPConnection(address, timeout=5)
    try:
        connection.request("POST", f"/emulator/{method}", json.dumps(arguments), {"Content-Type": "application/json"})
        body = json.load(connection.getresponse())
    except OSError as error:
        raise DomainError(f"The emulator does not answer: {error}", code="emulator_unreachable") from error
    finally:
        connection.close()
    if "error" in body:
        raise DomainError(f"The emulator refused: {body['error']['message']}", code="emulator_refused")
    return body["result"]
