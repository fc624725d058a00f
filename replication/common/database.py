"""Reading one database state across many queries."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import Error, connection


@contextmanager
def read_snapshot() -> Iterator[None]:
    """Make every query in the block see the same committed state. The block must not write.

    `transaction.atomic` is unsuitable: it takes SQLite's write lock, and is only READ COMMITTED on PostgreSQL.
    """
    if connection.in_atomic_block:
        yield
        return
    is_postgresql = connection.vendor == "postgresql"
    with connection.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if is_postgresql else "BEGIN DEFERRED")
    try:
        yield
    finally:
        # A connection that has failed has no transaction left to end.
        with suppress(Error), connection.cursor() as cursor:
            cursor.execute("ROLLBACK")
