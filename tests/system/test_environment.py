"""Reading the settings from environment variables and the data directory."""

import pytest

from dashboard.environment import load_or_create_secret_key, read_database_url


def test_secret_key_ignores_a_trailing_newline_and_must_not_be_empty(tmp_path):
    key = load_or_create_secret_key(tmp_path)
    (tmp_path / "secret-key").write_text(f"{key}\r\n")
    assert load_or_create_secret_key(tmp_path) == key
    (tmp_path / "secret-key").write_text("")
    with pytest.raises(SystemExit, match="secret-key is empty"):
        load_or_create_secret_key(tmp_path)


def test_database_url_requires_a_database_name(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://me@127.0.0.1:5432/")
    with pytest.raises(SystemExit, match="must end with the database's name"):
        read_database_url()
