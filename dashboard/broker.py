"""Overrides of Kombu's behaviour, for Redis and for the embedded file system broker."""

import ssl
import time
import uuid
from pathlib import Path
from typing import Self

import kombu
from kombu.transport import filesystem
from kombu.utils.json import dumps

# Kombu's own default for `rediss://` verifies nothing. Any `ssl_` option in the URL replaces these with
# redis-py's defaults, which are the same.
TLS_DEFAULTS = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True}


class FixedRetryConnection(kombu.Connection):
    """Reconnects every second. Kombu backs off to 30 seconds, which would delay a promote after Redis recovers."""

    def ensure_connection(self, *args: object, **kwargs: object) -> Self:
        retry_intervals = {"interval_start": 1, "interval_step": 0, "interval_max": 1}
        super().ensure_connection(*args, **kwargs | retry_intervals)  # type: ignore[arg-type]
        return self


class AtomicWriteChannel(filesystem.Channel):
    """Writes each message atomically. Kombu writes in place, and a partly written message crashes the worker."""

    def _put(self, queue: str, payload: object, **kwargs: object) -> None:  # type: ignore[override]
        temporary_path = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}")
        temporary_path.write_text(dumps(payload))
        temporary_path.rename(f"{temporary_path}.{queue}.msg")


class AtomicWriteTransport(filesystem.Transport):
    Channel = AtomicWriteChannel
