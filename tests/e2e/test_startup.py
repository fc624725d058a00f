"""The first command in a new data directory, and the errors that prevent a command from starting."""

import json
import socket

import pytest

from tests.support.installation import HOST


def test_poll_works_in_a_new_data_directory_and_creates_a_private_secret_key(installation):
    assert installation.run_command("verify").returncode == 1
    result = installation.run_command("poll", "--json", MIRRORDECK_PROJECTS=" Shop ,\n")
    assert [pair["health"] for pair in json.loads(result.stdout)["pairs"]] == ["ok"]
    assert (installation.directory / "data/secret-key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "setting",
    [
        {"MIRRORDECK_PROJECTS": "123456"},
        {"MIRRORDECK_URL": "example.com"},
        {"MIRRORDECK_URL": "https://a:b"},
        {"DATABASE_URL": "mysql://x"},
        {"DATABASE_URL": "postgres://u:hunter/2@x/db"},
        {"REDIS_URL": "localhost:6379"},
        {"MIRRORDECK_LOG": "loud"},
    ],
    ids=str,
)
def test_malformed_setting_fails_with_one_line(installation, setting):
    result = installation.run_command("poll", **setting)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert result.stderr.startswith(*setting)
    assert "hunter" not in result.stderr


def test_unwritable_data_directory_fails_with_one_line(installation):
    (installation.directory / "file").touch()
    result = installation.run_command("poll", MIRRORDECK_DATA_DIR=str(installation.directory / "file/data"))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "MIRRORDECK_DATA_DIR" in result.stderr


def test_port_in_use_fails_with_one_line(installation):
    with socket.create_server((HOST, installation.port)):
        result = installation.run_command("serve", "--port", str(installation.port))
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
