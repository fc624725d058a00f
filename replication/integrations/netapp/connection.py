"""Authenticated clients for Google's APIs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import grpc
from google.cloud import netapp_v1
from google.cloud.monitoring_v3 import MetricServiceClient
from google.cloud.monitoring_v3.services.metric_service.transports import MetricServiceGrpcTransport
from google.cloud.netapp_v1.services.net_app.transports import NetAppGrpcTransport

from replication.integrations.netapp.channel_pool import ChannelPool
from replication.integrations.netapp.clock import ClockRecorder, DateHeaderInterceptor, current_clock_recorder
from replication.integrations.netapp.credentials import REFRESH_DEADLINE_SECONDS, TokenProvider

type ChannelOptions = tuple[tuple[str, int], ...]

_COMMON_OPTIONS: ChannelOptions = (
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 2000),
)
_READ_OPTIONS: ChannelOptions = (
    *_COMMON_OPTIONS,
    # Google's front end accepts one ping in 30 seconds. Pings are sent only while a call is in flight.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    # Disconnect before a NAT gateway or a firewall drops the idle connection.
    ("grpc.client_idle_timeout_ms", 120_000),
)
# Rule 6: no transparent retry. There is no keepalive either, since it would close the connection under a call.
_MUTATION_OPTIONS: ChannelOptions = (*_COMMON_OPTIONS, ("grpc.enable_retries", 0))


@dataclass(frozen=True, slots=True)
class _ChannelConfig:
    host: str
    options: ChannelOptions


_NETAPP_READS = _ChannelConfig(NetAppGrpcTransport.DEFAULT_HOST, _READ_OPTIONS)
_NETAPP_MUTATIONS = _ChannelConfig(NetAppGrpcTransport.DEFAULT_HOST, _MUTATION_OPTIONS)
_MONITORING = _ChannelConfig(MetricServiceGrpcTransport.DEFAULT_HOST, _READ_OPTIONS)
_RESOURCE_MANAGER = _ChannelConfig("cloudresourcemanager.googleapis.com", _READ_OPTIONS)


class GoogleConnection:
    """The gRPC channels and credentials of one process, to be created after any fork.

    With `emulator_host`, credentials are never loaded.
    Each method provides a client for one call, after waiting up to `token_timeout` seconds for an access token.
    NetApp channels are per location, so that calls hanging in one cannot use up another's streams.
    """

    def __init__(self, emulator_host: str) -> None:
        self._emulator_host = emulator_host
        self._token_provider = TokenProvider()
        self._read_pool = ChannelPool(
            lambda: grpc.intercept_channel(self._open_channel(_NETAPP_READS), DateHeaderInterceptor()),
            _create_netapp_client,
        )
        # A mutation cannot be retried, so it never gets a connection that may have died while idle.
        self._mutation_pool = ChannelPool(
            lambda: self._open_channel(_NETAPP_MUTATIONS), _create_netapp_client, keep_idle=False
        )
        self._monitoring_pool = ChannelPool(lambda: self._open_channel(_MONITORING), _create_monitoring_client)
        self._resource_manager_pool = ChannelPool(
            lambda: self._open_channel(_RESOURCE_MANAGER), lambda channel: channel
        )

    @contextmanager
    def acquire_read_client(
        self, resource_name: str, token_timeout: float, clock_recorder: ClockRecorder | None
    ) -> Iterator[netapp_v1.NetAppClient]:
        self._wait_for_token(token_timeout)
        with (
            self._read_pool.acquire_client(_get_location(resource_name)) as client,
            current_clock_recorder.set(clock_recorder),
        ):
            yield client

    def acquire_mutation_client(
        self, resource_name: str, token_timeout: float
    ) -> AbstractContextManager[netapp_v1.NetAppClient]:
        self._wait_for_token(token_timeout)
        return self._mutation_pool.acquire_client(_get_location(resource_name))

    def acquire_monitoring_client(self, token_timeout: float) -> AbstractContextManager[MetricServiceClient]:
        self._wait_for_token(token_timeout)
        return self._monitoring_pool.acquire_client()

    def acquire_resource_manager_channel(self) -> AbstractContextManager[grpc.Channel]:
        """Provide a bare channel: one call does not justify another SDK, which would hide the `date` header."""
        self._wait_for_token(REFRESH_DEADLINE_SECONDS)
        return self._resource_manager_pool.acquire_client()

    @property
    def service_account(self) -> str:
        """The email address of the authenticated service account, or an empty string if it is not known."""
        return self._token_provider.get_account()

    def _wait_for_token(self, timeout: float) -> None:
        if not self._emulator_host:
            self._token_provider.wait_for_token(timeout)

    def _open_channel(self, config: _ChannelConfig) -> grpc.Channel:
        if self._emulator_host:
            return grpc.insecure_channel(self._emulator_host, [*config.options, ("grpc.enable_http_proxy", 0)])
        return NetAppGrpcTransport.create_channel(config.host, credentials=self._token_provider, options=config.options)


def _get_location(resource_name: str) -> str:
    """Return the location in `resource_name`, or an empty string for a project."""
    return "".join(resource_name.split("/")[3:4])


def _create_netapp_client(channel: grpc.Channel) -> netapp_v1.NetAppClient:
    return netapp_v1.NetAppClient(transport=NetAppGrpcTransport(channel=channel))


def _create_monitoring_client(channel: grpc.Channel) -> MetricServiceClient:
    return MetricServiceClient(transport=MetricServiceGrpcTransport(channel=channel))
