"""The behaviour that every `mirrordeck` subcommand shares."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


# A `preexec_fn` would fork this process, whose gRPC threads can then abort the child.
EXEC_WITH_FILE_SIZE_LIMIT = (
    "import os, resource, sys; limit = int(sys.argv[1]); "
    "resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)); os.execv(sys.argv[2], sys.argv[2:])"
)


def run_mirrordeck(data_directory, *arguments, max_file_bytes=None, **options):
    env = os.environ | {"MIRRORDECK_DATA_DIR": str(data_directory), "DATABASE_URL": ""}
    command = [sys.executable, ROOT / "manage.py", *arguments]
    if max_file_bytes:
        command = [sys.executable, "-c", EXEC_WITH_FILE_SIZE_LIMIT, str(max_file_bytes), *command]
    return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def test_closed_stdout_pipe_exits_without_a_traceback(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        result = run_mirrordeck(tmp_path, "--help", stdout=pipe)
    assert (result.returncode, result.stderr) == (141, "")


def test_database_file_is_private_in_a_world_readable_directory(tmp_path):
    assert "no audit log here" in run_mirrordeck(tmp_path, "verify", umask=0o022).stderr
    assert (tmp_path / "mirrordeck.sqlite3").stat().st_mode & 0o077 == 0


def test_corrupt_database_fails_with_one_line(tmp_path):
    (tmp_path / "mirrordeck.sqlite3").write_text("Not a database. " * 100)
    result = run_mirrordeck(tmp_path, "serve", "--port", "0", timeout=60)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "mirrordeck.sqlite3: file is not a database" in result.stderr


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", [["tfcheck", "--help"], ["doctor", "--role", "reader"]], ids=" ".join)
def test_truncated_output_fails_with_one_line(tmp_path, monkeypatch, arguments, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    with (tmp_path / "output").open("w") as output:
        result = run_mirrordeck(tmp_path, *arguments, stdout=output, max_file_bytes=100)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert result.stderr.startswith("Cannot write to standard output: File too large.")


def test_full_disk_on_first_start_leaves_no_partial_secret_key(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    result = run_mirrordeck(tmp_path, "migrate", max_file_bytes=10)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert list(tmp_path.iterdir()) == []
