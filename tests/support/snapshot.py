"""Snapshots of an SQLite installation: its database and the files in its data directory."""

import sqlite3
from dataclasses import dataclass
from typing import Self

from django.conf import settings
from django.db import connection


@dataclass(frozen=True)
class InstallationSnapshot:
    database: sqlite3.Connection
    contents_by_file_name: dict[str, bytes]

    @classmethod
    def take(cls) -> Self:
        """Copy the default database and the data directory. No transaction may be open."""
        database = sqlite3.connect(":memory:")
        connection.ensure_connection()
        connection.connection.backup(database)
        return cls(database, {path.name: path.read_bytes() for path in settings.DATA_DIR.iterdir() if path.is_file()})

    def restore_database(self):
        self.database.backup(connection.connection)

    def restore_data_directory(self):
        """Write the files back. An existing file keeps its inode, as on a restored disk."""
        for name, contents in self.contents_by_file_name.items():
            path = settings.DATA_DIR / name
            if not path.exists():
                path.touch(0o600)
            if path.read_bytes() != contents:
                path.write_bytes(contents)
