"""A page's queries see one database state while another connection commits."""

from django.db import connection, connections

from replication.common import database
from replication.common.database import read_snapshot


def test_queries_in_a_snapshot_ignore_a_concurrent_commit(db, tmp_path, monkeypatch):
    configuration = connection.settings_dict | ({"NAME": tmp_path / "db"} if connection.vendor == "sqlite" else {})
    reader, writer = (type(connections["default"])(configuration) for _ in range(2))
    monkeypatch.setattr(database, "connection", reader)

    def count_rows():
        return reader.cursor().execute("SELECT COUNT(*) FROM snapshot_test").fetchone()[0]

    writer.cursor().execute("CREATE TABLE snapshot_test (id integer)")
    try:
        with read_snapshot():
            assert count_rows() == 0
            writer.cursor().execute("INSERT INTO snapshot_test VALUES (1)")
            assert count_rows() == 0
        assert count_rows() == 1
    finally:
        reader.close()
        writer.cursor().execute("DROP TABLE snapshot_test")
        writer.close()
