"""The conditions that make a call fail: denied projects, quota, outages and injected faults."""

from collections import defaultdict, deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from replication.emulator.errors import ApiError, NoResponseError, StatusCode
from replication.emulator.names import compute_project_number, get_region

ReplicationVerb = Literal["stop", "resume", "reverse", "sync"]
OutageMode = Literal["fail", "hang"]
DenialReason = Literal[
    "IAM_PERMISSION_DENIED",
    "SERVICE_DISABLED",
    "ACCESS_TOKEN_SCOPE_INSUFFICIENT",
    "SECURITY_POLICY_VIOLATED",
    "USER_PROJECT_DENIED",
    "BILLING_DISABLED",
    "CONSUMER_INVALID",
]
RpcMethod = Literal[
    "ListVolumes",
    "GetVolume",
    "ListReplications",
    "GetReplication",
    "StopReplication",
    "ResumeReplication",
    "ReverseReplicationDirection",
    "SyncReplication",
    "ListSnapshots",
    "GetOperation",
    "ListOperations",
    "ListLocations",
    "GetLocation",
    "ListStoragePools",
    "GetStoragePool",
    "ListBackupVaults",
    "CreateBackup",
    "GetBackup",
    "ListBackups",
    "ListTimeSeries",
    "TestIamPermissions",
]
FaultKind = Literal[
    "reject",
    "hang",
    "lose_reply",
    "hold_reply",
    "arrive_late",
    "fail_before_effect",
    "fail_after_effect",
    "half_reverse",
    "never_finish",
    "never_finish_after_effect",
    "corrupt_metadata",
]
VERBS_BY_METHOD: dict[str, ReplicationVerb] = {
    "StopReplication": "stop",
    "ResumeReplication": "resume",
    "ReverseReplicationDirection": "reverse",
    "SyncReplication": "sync",
}
DENIAL_MESSAGES: dict[DenialReason, str] = {
    "IAM_PERMISSION_DENIED": "Permission denied on resource project {project}.",
    "SERVICE_DISABLED": "NetApp API has not been used in project {project} before or it is disabled.",
    "ACCESS_TOKEN_SCOPE_INSUFFICIENT": "Request had insufficient authentication scopes.",
    "SECURITY_POLICY_VIOLATED": "Request is prohibited by organization's policy.",
    "USER_PROJECT_DENIED": "Caller does not have required permission to use project {project}.",
    "BILLING_DISABLED": "This API method requires billing to be enabled on project {project}.",
    "CONSUMER_INVALID": "Project {project} is not found and cannot be used for API calls.",
}
QUOTA_WINDOW = timedelta(minutes=1)


@dataclass(slots=True)
class CallLogEntry:
    """The field names are public."""

    """One RPC. `name` is its resource name, and `is_accepted` means that it started an operation."""

    method: str
    name: str
    at: datetime
    force: bool = False
    accepted: bool = False
    operation: str | None = None


@dataclass(slots=True)
class InjectedFault:
    method: RpcMethod
    kind: FaultKind
    code: StatusCode
    remaining_count: int
    target: str
    seconds: float

    def __post_init__(self) -> None:
        if self.kind == "half_reverse" and VERBS_BY_METHOD.get(self.method) != "reverse":
            raise ValueError("half_reverse applies only to ReverseReplicationDirection")
        starts_operation = self.method in VERBS_BY_METHOD or self.method == "CreateBackup"
        if not starts_operation and self.kind not in ("reject", "hang", "lose_reply", "hold_reply"):
            raise ValueError(f"{self.kind} needs a call that starts an operation, and {self.method} does not")

    @property
    def never_finishes(self) -> bool:
        return self.kind in ("never_finish", "never_finish_after_effect")

    def build_error(self) -> ApiError:
        return ApiError(self.code, f"Injected fault: {self.kind}")


@dataclass(slots=True)
class Outage:
    mode: OutageMode
    started_at: datetime
    end_future: Future[None] = field(default_factory=Future)

    def __post_init__(self) -> None:
        # A running future cannot be cancelled, so a cancelled call does not release the other hanging calls.
        self.end_future.set_running_or_notify_cancel()


class FaultInjector:
    def __init__(self) -> None:
        # Every project that exists. The value is None if calls are allowed.
        self.denials_by_project: dict[str, DenialReason | None] = {}
        # In a project that is absent, the caller has every permission.
        self.permissions_by_project: dict[str, list[str]] = {}
        self.outages: dict[str, Outage] = {}
        # (location, start time, end time).
        self.past_outages: list[tuple[str, datetime, datetime]] = []
        self.faults: list[InjectedFault] = []
        self._project_ids_by_number: dict[str, str] = {}
        self.recent_call_times: defaultdict[str, deque[datetime]] = defaultdict(deque)

    def add_project(self, project: str) -> None:
        """Make `project` exist. An existing project keeps its denial."""
        self.denials_by_project.setdefault(project, None)
        self._project_ids_by_number[compute_project_number(project)] = project

    def authorize_project(self, id_or_number: str) -> str:
        """Return the id of the project. Raise PERMISSION_DENIED if it is denied or unknown."""
        project = self._project_ids_by_number.get(id_or_number, id_or_number)
        if reason := self.denials_by_project.get(project, "IAM_PERMISSION_DENIED"):
            message = DENIAL_MESSAGES[reason].format(project=project)
            consumer = f"projects/{compute_project_number(project)}" if reason == "SERVICE_DISABLED" else ""
            raise ApiError(StatusCode.PERMISSION_DENIED, message, reason, consumer)
        return project

    def consume_quota(self, project: str, now: datetime, quota_per_minute: int | None) -> None:
        if quota_per_minute is None:
            return
        call_times = self.recent_call_times[project]
        while call_times and now - call_times[0] >= QUOTA_WINDOW:
            call_times.popleft()
        if len(call_times) >= quota_per_minute:
            message = f"Quota exceeded for requests per minute of project {project}."
            raise ApiError(StatusCode.RESOURCE_EXHAUSTED, message, "RATE_LIMIT_EXCEEDED")
        call_times.append(now)

    def get_outage(self, location: str) -> Outage | None:
        return self.outages.get(location) or self.outages.get(get_region(location))

    def get_outage_intervals(self, location: str, now: datetime) -> list[tuple[datetime, datetime]]:
        """Return the start and end of every outage of `location`. An ongoing outage ends at `now`."""
        all_outages = self.past_outages + [
            (outage_location, outage.started_at, now) for outage_location, outage in self.outages.items()
        ]
        return [
            (start, end)
            for outage_location, start, end in all_outages
            if outage_location in (location, get_region(location))
        ]

    def require_reachable(self, location: str) -> None:
        if outage := self.get_outage(location):
            if outage.mode == "hang":
                raise NoResponseError(outage.end_future)
            raise ApiError(StatusCode.UNAVAILABLE, f"The service is currently unavailable in {location}.")

    def consume_fault(self, call: CallLogEntry) -> InjectedFault | None:
        """Return the first fault that matches `call`, and decrement its `remaining_count`."""
        for fault in self.faults:
            if fault.remaining_count > 0 and fault.method == call.method and fault.target in call.name:
                fault.remaining_count -= 1
                return fault
        return None
