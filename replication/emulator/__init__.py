"""An emulator of Google Cloud NetApp Volumes: one in-memory model, served over gRPC and REST.

These four names, `api.Request` and the control methods of `Cloud` are public: docs/emulator.md describes them.
"""

from replication.emulator.behaviour import Behaviour
from replication.emulator.cloud import Cloud
from replication.emulator.errors import ApiError
from replication.emulator.server import Server

__all__ = ["ApiError", "Behaviour", "Cloud", "Server"]
