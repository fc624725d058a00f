"""The WSGI application. Gunicorn imports this once, before it forks its workers."""

import os

from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.urls import resolve
from django.utils.module_loading import import_string

from dashboard.garbage_collection import configure_garbage_collector
from replication.common.runtime.process_lock import register_process


def _create_application() -> WSGIHandler:
    configure_garbage_collector()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
    handler = get_wsgi_application()
    # The workers inherit the lock.
    register_process()
    if connection.vendor == "postgresql":
        # Opening a connection takes longer than rendering most pages.
        connection.settings_dict.update(CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=True)
    # Import the views and Celery now, so that no request waits for them or for Google's SDK to load.
    resolve("/")
    import_string(settings.CELERY_APP)
    return handler


application = _create_application()
