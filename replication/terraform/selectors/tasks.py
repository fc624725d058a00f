"""The pairs that Terraform manages, and their tasks. A task is open while the configuration may be out of date."""

from collections.abc import Collection, Iterable

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from replication.audit.domain.events import AuditEvent
from replication.audit.models import AuditEntry
from replication.common.bulk import build_in_subquery
from replication.integrations.netapp.names import VolumeName
from replication.integrations.netapp.types import STOPPED
from replication.inventory.domain.label_syntax import format_label_text
from replication.inventory.models.pairs import Pair, PairSearchIndex
from replication.jobs.models import Job, JobPair, Step
from replication.plans.domain.actions import SYNC
from replication.terraform.domain.required_change import ChangeContext, get_required_change
from replication.terraform.domain.task_status import TerraformTaskStatus, infer_original_source
from replication.terraform.models import TerraformResource
from replication.terraform.selectors.mirror_transitions import (
    IS_OUT_OF_BAND_TRANSITION,
    IS_TRANSITION_STEP,
    get_mirror_transitions,
)

# The provider adds this label to what it creates, and no configuration lists it.
_PROVIDER_LABEL = "goog-terraform-provisioned"
PROVIDER_LABEL_TEXT = format_label_text({_PROVIDER_LABEL: "true"})


def get_pairs_with_open_task(pair_keys: Collection[str] | None = None) -> QuerySet[Pair]:
    """Return the pairs with an open task, among `pair_keys` if that is given.

    A task is derived and not stored, so no job or poll can omit one.
    """
    is_selected = Q() if pair_keys is None else Q(pk__in=build_in_subquery(pair_keys))
    outdated_resources = TerraformResource.objects.filter(_match_outdated_resources(), is_selected)
    # A labelled pair has no `TerraformResource` until its address is known or its first task is closed.
    labelled_pairs = Pair.objects.filter(
        _match_ever_changed_pairs(),
        key__in=get_provider_labelled_keys().filter(is_selected),
        terraform_resource=None,
        is_hybrid=False,
    )
    open_keys = outdated_resources.values("pk").union(labelled_pairs.values("pk"), all=True)
    return Pair.objects.filter(key__in=open_keys, removed_at=None)


def _match_outdated_resources() -> Q:
    is_stopped = Q(pair__mirror_state=STOPPED)
    has_direction_changed = ~Q(reconciled_source=F("pair__source"))
    has_stopped = is_stopped & Q(was_stopped_when_reconciled=False)
    has_resumed = ~is_stopped & Q(was_stopped_when_reconciled=True)
    # After a stop and a resume the pair's state is unchanged, but the configuration may still stop the mirror.
    # Comparing generations only skips the subqueries for the many pairs that have not changed.
    later_steps = Step.objects.filter(
        IS_TRANSITION_STEP, job_pair__pair=OuterRef("pk"), changed_at__gt=OuterRef("reconciled_at")
    )
    later_entries = AuditEntry.objects.filter(
        IS_OUT_OF_BAND_TRANSITION, pair_key=OuterRef("pk"), at__gt=OuterRef("reconciled_at")
    )
    has_later_transition = ~Q(reconciled_generation=F("pair__generation")) & (
        Exists(later_steps) | Exists(later_entries)
    )
    # Only an operator closes a stopped pair's task. Release 0.1.0 also stored closures by a plan.
    was_closed_without_operator = Q(was_stopped_when_reconciled=True, reconciled_by="")
    has_unsafe_plan = ~Q(unsafe_plan_kind="")
    return (
        has_direction_changed
        | has_stopped
        | has_resumed
        | has_later_transition
        | was_closed_without_operator
        | has_unsafe_plan
    )


def _match_ever_changed_pairs() -> Q:
    steps = Step.objects.filter(IS_TRANSITION_STEP, job_pair__pair=OuterRef("pk"))
    entries = AuditEntry.objects.filter(IS_OUT_OF_BAND_TRANSITION, pair_key=OuterRef("pk"))
    return Q(mirror_state=STOPPED) | (Q(generation__gt=0) & (Exists(steps) | Exists(entries)))


def get_provider_labelled_keys() -> QuerySet[PairSearchIndex, str]:
    """Return the keys of the pairs whose replication or either volume has the provider's label."""
    return PairSearchIndex.objects.filter(labels__contains=PROVIDER_LABEL_TEXT).values_list("pk", flat=True)


def get_managed_pairs() -> QuerySet[Pair]:
    is_managed = Q(key__in=TerraformResource.objects.values("pk")) | Q(key__in=get_provider_labelled_keys())
    return Pair.objects.monitored().filter(is_managed, is_hybrid=False)


def has_closed_task(pair_key: str) -> bool:
    """Return whether any task of the pair has ever been closed."""
    return AuditEntry.objects.filter(pair_key=pair_key, event=AuditEvent.TERRAFORM_TASK_CLOSED).exists()


def list_task_statuses(pair_keys: Collection[str]) -> list[TerraformTaskStatus]:
    """Return the status of each pair, by source, except for removed and hybrid pairs.

    A resource whose address is unknown is assumed to name the original source.
    """
    key_subquery = build_in_subquery(pair_keys)
    open_keys = set(get_pairs_with_open_task(pair_keys).values_list("pk", flat=True))
    labelled_keys = set(get_provider_labelled_keys().filter(pk__in=key_subquery))
    resources = {resource.pk: resource for resource in TerraformResource.objects.filter(pk__in=key_subquery)}
    transitions_by_key = get_mirror_transitions(pair_keys)
    active_job_pairs = JobPair.objects.filter(pair=OuterRef("pk"), is_active=True)
    has_active_job = Exists(active_job_pairs.exclude(job__request__action_name=SYNC.name))
    pairs = Pair.objects.monitored().filter(key__in=key_subquery, is_hybrid=False).order_by("source")
    rows = pairs.annotate(has_active_job=has_active_job).values_list(
        "key", "source", "destination", "original_source", "mirror_state", "has_active_job", named=True
    )

    statuses = []
    for pair in rows:
        resource = resources.get(pair.key) or TerraformResource()
        transitions = transitions_by_key[pair.key]
        reverse_count = sum(transition.is_reverse for transition in transitions)
        target_volume = resource.target_volume or infer_original_source(
            pair.source, pair.destination, pair.original_source, reverse_count
        )
        required_change = get_required_change(
            pair.source, target_volume, is_stopped=pair.mirror_state == STOPPED, has_active_job=pair.has_active_job
        )
        statuses.append(
            TerraformTaskStatus(
                pair_key=pair.key,
                required_change=required_change,
                source=pair.source,
                is_managed=pair.key in resources or pair.key in labelled_keys,
                is_open=pair.key in open_keys,
                address=resource.address,
                target_volume=target_volume,
                has_failed_back=reverse_count > 0 and reverse_count % 2 == 0 and target_volume == pair.source,
                last_transition=transitions[-1] if transitions else None,
                unsafe_plan_kind=resource.unsafe_plan_kind,
                unsafe_plan_at=resource.unsafe_plan_at,
            )
        )
    return statuses


def list_job_task_statuses(job: Job) -> list[TerraformTaskStatus]:
    """Return the statuses of the job's pairs, or [] if its action does not stop, resume or reverse them."""
    plan = job.request.plan
    return list_task_statuses([pair.key for pair in plan.pairs]) if plan.action.changes_mirror else []


def get_change_contexts(statuses: Iterable[TerraformTaskStatus]) -> dict[str, ChangeContext]:
    """Return the context for each of `statuses`, by pair key and in the order of the sources."""
    statuses_by_key = {status.pair_key: status for status in statuses}
    pairs = Pair.objects.filter(key__in=list(statuses_by_key)).select_related("terraform_resource").order_by("source")
    return {pair.key: _build_change_context(pair, statuses_by_key[pair.key]) for pair in pairs}


def _build_change_context(pair: Pair, status: TerraformTaskStatus) -> ChangeContext:
    resource = getattr(pair, "terraform_resource", None) or TerraformResource()
    observed_labels = {key: value for key, value in pair.labels.items() if key != _PROVIDER_LABEL}
    # The replication ids of the two endpoints may differ, so the destination's is never used for the source.
    replication_name = pair.replication_names.get(pair.source, "/<its id at the source>")
    return ChangeContext(
        required_change=status.required_change,
        source=VolumeName(pair.source),
        destination=VolumeName(pair.destination),
        replication_id=replication_name.rpartition("/")[2],
        schedule=pair.schedule,
        labels=observed_labels if resource.labels is None else resource.labels,
        description=resource.description,
        address=resource.address,
        volume_addresses=resource.volume_addresses,
        provider=resource.provider,
        options=resource.options,
        remote_module_depths=resource.remote_module_depths,
        has_failed_back=status.has_failed_back,
    )
