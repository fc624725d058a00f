"""Whether the clients of one volume could mount another, judged from the two volumes' settings."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from ipaddress import IPv4Network

from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import AccessLevel, ClientAccess, ExportRule

_MAX_LISTED_CLIENTS = 3
_NO_EXPORT_RULE_MESSAGE = "has no export rule that allows access, so no NFS client can mount it"


def describe_lost_access(source: ClientAccess, destination: ClientAccess, destination_name: VolumeName) -> str:
    """Describe what the clients of `source` would lack on `destination`. Return "" if they would lack nothing."""
    differences = _find_differences(source, destination)
    return " ".join(f"{destination_name.short_name} {difference}." for difference in differences)


def describe_missing_export(destination: ClientAccess, destination_name: VolumeName) -> str:
    """Return a message if `destination` serves NFS to no client, or else "". Used if the source is unreadable."""
    is_nfs = any(protocol.startswith("NFS") for protocol in destination.protocols)
    is_exported = any(rule.level for rule in destination.export_rules)
    return f"{destination_name.short_name} {_NO_EXPORT_RULE_MESSAGE}." if is_nfs and not is_exported else ""


def _find_differences(source: ClientAccess, destination: ClientAccess) -> Iterator[str]:
    if lost_grants := _find_lost_grants(source.export_rules, destination.export_rules):
        if any(rule.level for rule in destination.export_rules):
            omitted_count = len(lost_grants) - _MAX_LISTED_CLIENTS
            suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
            yield f"lacks the source's export access for {', '.join(lost_grants[:_MAX_LISTED_CLIENTS])}{suffix}"
        else:
            yield _NO_EXPORT_RULE_MESSAGE
    if source.has_host_group and not destination.has_host_group:
        yield "has no host group, so no host can attach it"
    missing_protocols = [name for name in source.protocols if name not in destination.protocols]
    if destination.protocols and missing_protocols:
        yield f"does not serve {' or '.join(missing_protocols)}"
    if source.network and destination.network and source.network != destination.network:
        yield f"is on the network {destination.network}, which clients on {source.network} may not reach"
    has_share_names = source.share_name and destination.share_name and not destination.is_block
    if has_share_names and source.share_name != destination.share_name:
        yield f"has the share name {destination.share_name}, not {source.share_name}, so mount paths differ"


def _find_lost_grants(source: Sequence[ExportRule], destination: Sequence[ExportRule]) -> list[str]:
    """Return the client ranges that have a lower access level under `destination` than under `source`."""
    if source == destination:
        return []
    # The matching rule can change only at the first address of a range, or just after its last.
    clients: list[int | str] = []
    for rule in (*source, *destination):
        addresses = _parse_addresses(rule.clients)
        clients += [addresses.start, addresses.stop] if addresses else [rule.clients]
    lost_grants = []
    for protocol in sorted({rule.protocol for rule in source}):
        for client in dict.fromkeys(clients):
            source_rule = _match_rule(source, protocol, client)
            destination_rule = _match_rule(destination, protocol, client)
            destination_level = destination_rule.level if destination_rule else AccessLevel.NONE
            if source_rule and source_rule.level > destination_level:
                ranges = [rule.clients for rule in (source_rule, destination_rule) if rule]
                narrowest_range = min(ranges, key=lambda clients: len(_parse_addresses(clients)))
                level_name = source_rule.level.name.lower().replace("_", "-")
                lost_grants.append(f"{narrowest_range} ({protocol}, {level_name})")
    return list(dict.fromkeys(lost_grants))


def _match_rule(rules: Sequence[ExportRule], protocol: str, client: int | str) -> ExportRule | None:
    """Return the first rule that applies to `client` over `protocol`.

    `client` is an IPv4 address, or else an entry that is not an IPv4 range and matches only itself.
    """
    for rule in rules:
        is_match = client in _parse_addresses(rule.clients) if isinstance(client, int) else client == rule.clients
        if is_match and rule.protocol == protocol:
            return rule
    return None


@lru_cache(maxsize=4096)
def _parse_addresses(clients: str) -> range:
    """Return an empty range if `clients` is not an IPv4 address or CIDR range."""
    try:
        network = IPv4Network(clients, strict=False)
    except ValueError:
        return range(0)
    return range(int(network.network_address), int(network.broadcast_address) + 1)
