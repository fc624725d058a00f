"""The NetApp client for this installation's settings."""

from functools import cache

from django.conf import settings

from replication.integrations.netapp.client import NetAppClient
from replication.integrations.netapp.connection import GoogleConnection

_get_connection = cache(GoogleConnection)


def get_netapp_client() -> NetAppClient:
    return NetAppClient(_get_connection(settings.EMULATOR_HOST), settings.GOOGLE_TIMEOUT)
