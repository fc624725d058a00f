"""Load the frozen fixtures of release 0.1.0: the database, the data directory and the emulator's state."""

import fcntl
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

import grpc
import psycopg
import time_machine
from django.contrib.contenttypes.models import ContentType
from django.db import DEFAULT_DB_ALIAS, connections
from google.cloud import netapp_v1
from google.longrunning.operations_pb2 import Operation

from tests.support.installation import find_postgres

RELEASE_DIRECTORY = Path(__file__).parent / "release_0_1_0"
RELEASE_PLAN_QUERIES = (
    "SELECT id, CAST(plan_json AS text), digest, approved_digest FROM replication_request ORDER BY id",
    "SELECT job_id, plan_text FROM replication_drillending ORDER BY job_id",
    "SELECT id, checked_text, plan_text FROM replication_draft ORDER BY id",
)
FS_IOC_GETVERSION = 0x80087601


class SqliteDatabases:
    """Creates databases as files in `directory`."""

    def __init__(self, directory):
        self.directory = directory

    def load_dump(self, name, dump_path):
        with closing(sqlite3.connect(self.directory / name)) as database:
            database.executescript(dump_path.read_text())

    def copy_database(self, source_name, name):
        shutil.copy(self.directory / source_name, self.directory / name)

    def get_settings(self, name):
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": self.directory / name}


class PostgresDatabases:
    """Creates databases on the temporary server at `url`."""

    def __init__(self, url):
        self.url = urlsplit(url)
        # Otherwise the server's shutdown syncs every file of every copy, which takes tens of seconds.
        with psycopg.connect(url, autocommit=True) as database:
            database.execute("ALTER SYSTEM SET fsync = off")
            database.execute("SELECT pg_reload_conf()")

    def load_dump(self, name, dump_path):
        self.copy_database("template0", name)
        psql = find_postgres() / "psql"
        options = ["--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", f"--file={dump_path}"]
        database_url = self.url._replace(path=f"/{name}").geturl()
        subprocess.run([psql, *options, database_url], check=True, stdout=subprocess.DEVNULL)

    def copy_database(self, source_name, name):
        with psycopg.connect(self.url.geturl(), autocommit=True) as database:
            database.execute(f'CREATE DATABASE "{name}" TEMPLATE "{source_name}"')

    def get_settings(self, name):
        return {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": name,
            "HOST": self.url.hostname,
            "PORT": self.url.port,
            "USER": self.url.username,
            "OPTIONS": {"options": "-c jit=off"},
        }


@contextmanager
def use_database(database_settings):
    """Replace Django's default connection with one to `database_settings`, outside any test transaction."""
    previous_connection = connections[DEFAULT_DB_ALIAS]
    previous_settings = connections.settings[DEFAULT_DB_ALIAS]
    connections.settings.update(connections.configure_settings({DEFAULT_DB_ALIAS: database_settings}))
    connections[DEFAULT_DB_ALIAS] = connections.create_connection(DEFAULT_DB_ALIAS)
    ContentType.objects.clear_cache()
    try:
        yield
    finally:
        connections[DEFAULT_DB_ALIAS].close()
        connections[DEFAULT_DB_ALIAS] = previous_connection
        connections.settings[DEFAULT_DB_ALIAS] = previous_settings
        ContentType.objects.clear_cache()


def copy_data_directory(source_directory, data_directory):
    """Copy `source_directory`, and write `origin` as release 0.1.0 does, so that the copy counts as the original."""
    shutil.copytree(source_directory, data_directory)
    with (data_directory / "origin").open("w") as file:
        generation = ""
        if sys.platform == "linux":
            with suppress(OSError):
                generation = fcntl.ioctl(file, FS_IOC_GETVERSION, bytes(8)).hex()
        file.write(f"{os.fstat(file.fileno()).st_ino}/{generation}")


def replay_emulator_events(emulator, events_path):
    """Apply each event in `events_path` at its recorded time. Operations get the names that the database holds."""
    with grpc.insecure_channel(emulator.grpc_address, options=[("grpc.enable_http_proxy", 0)]) as channel:
        for event in map(json.loads, events_path.read_text().splitlines()):
            with time_machine.travel(datetime.fromisoformat(event["at"]), tick=False):
                if event["type"] != "rpc":
                    emulator.apply_event(event)
                    continue
                with emulator.set_operation_id_suffix(event["operation"].rpartition("-")[2]):
                    operation = send_rpc(channel, event["method"], event["request"])
                assert operation.name == event["operation"]


def send_rpc(channel, method, request_fields):
    request_class = getattr(netapp_v1, f"{method}Request")
    rpc = channel.unary_unary(f"/google.cloud.netapp.v1.NetApp/{method}", request_class.serialize, Operation.FromString)
    return rpc(request_class(request_fields))
