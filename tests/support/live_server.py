"""Serves the application over HTTP from inside a test's transaction."""

import threading
from contextlib import contextmanager
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_started
from django.db import close_old_connections, connections

# Serializes the server and the test, which share one database connection.
DATABASE_LOCK = threading.RLock()


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _SilentRequestHandler(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def run_live_server(database):
    handler = WSGIHandler()
    closed = threading.Event()

    def application(environ, start_response):
        with DATABASE_LOCK:
            if closed.is_set():  # a late refresh must not reach the next test's database
                start_response("503 Service Unavailable", [])
                return []
            request_started.disconnect(close_old_connections)  # the test client connects it again
            connections["default"] = database
            return [b"".join(handler(environ, start_response))]

    database.inc_thread_sharing()
    with make_server("127.0.0.1", 0, application, _Server, _SilentRequestHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
    with DATABASE_LOCK:
        closed.set()
    database.dec_thread_sharing()
