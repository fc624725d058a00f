"""Baseline scripts on Google's SDK: gRPC, threads, and no avoidable waiting."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from google.cloud.netapp_v1 import ListReplicationsRequest, NetAppClient
from google.cloud.netapp_v1.services.net_app.transports import NetAppGrpcTransport


def _open_channel(address: str) -> grpc.Channel:
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


@contextmanager
def _open_client(address: str) -> Iterator[NetAppClient]:
    with _open_channel(address) as channel:
        yield NetAppClient(transport=NetAppGrpcTransport(channel=channel))


def list_all_replications(address: str, projects: Sequence[str], thread_count: int) -> int:
    """List the volumes, and each one's replications as soon as it is listed. Return the replication count."""

    def count_volume_replications(volume: str) -> int:
        return len(list(client.list_replications(parent=volume)))

    def count_project_replications(project_id: str) -> int:
        volumes = client.list_volumes({"parent": f"projects/{project_id}/locations/-", "page_size": 1000})
        return sum(
            read_pool.map(count_volume_replications, (volume.name for volume in volumes if volume.has_replication))
        )

    with (
        _open_client(address) as client,
        ThreadPoolExecutor(thread_count) as read_pool,
        ThreadPoolExecutor(len(projects)) as list_pool,
    ):
        return sum(list_pool.map(count_project_replications, projects))


def list_replication_names(address: str, volumes: Sequence[str]) -> list[str]:
    with _open_client(address) as client, ThreadPoolExecutor(64) as pool:
        return list(pool.map(lambda volume: next(iter(client.list_replications(parent=volume))).name, volumes))


def stop_replications(address: str, replications: Sequence[str], concurrency: int) -> None:
    """Stop `replications` with no checks. Poll twice a second, where the SDK's `result()` would back off."""

    def stop_replication(name: str) -> None:
        operation = client.stop_replication({"name": name, "force": True})
        while not operation.done():
            time.sleep(0.5)
        operation.result()

    with _open_client(address) as client, ThreadPoolExecutor(concurrency) as pool:
        list(pool.map(stop_replication, replications))


def send_concurrent_reads(address: str, volume: str, call_count: int) -> None:
    """Send a poll's read `call_count` times concurrently, without decoding the responses."""
    body = ListReplicationsRequest.serialize(ListReplicationsRequest(parent=volume))
    with _open_channel(address) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        call = channel.unary_unary("/google.cloud.netapp.v1.NetApp/ListReplications")
        for future in [call.future(body) for _ in range(call_count)]:
            future.result()
