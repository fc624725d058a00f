"""The history of each pair's stops, resumes and reverses, from job steps and audit entries."""

from collections import defaultdict
from collections.abc import Collection

from django.db.models import Q

from replication.audit.domain.events import AuditEvent
from replication.audit.models import AuditEntry
from replication.common.bulk import build_in_subquery
from replication.integrations.netapp.calls import ApiMethod
from replication.jobs.domain.step import StepPhase
from replication.jobs.models import Step
from replication.terraform.domain.task_status import MirrorTransition

IS_TRANSITION_STEP = Q(
    phase=StepPhase.DONE, type_name__in=[method for method in ApiMethod if method.changes_mirror_status]
)
# A change that no job step completed: an out-of-band one, or the delayed effect of a call whose job had ended.
IS_OUT_OF_BAND_TRANSITION = Q(event=AuditEvent.OUT_OF_BAND_STATE_CHANGE) | Q(
    event=AuditEvent.STEP_LATE_RESULT, operation=""
)


def get_mirror_transitions(pair_keys: Collection[str]) -> defaultdict[str, list[MirrorTransition]]:
    """Return the transitions of each pair in `pair_keys`, oldest first."""
    steps = Step.objects.filter(IS_TRANSITION_STEP, job_pair__pair__in=build_in_subquery(pair_keys))
    steps = steps.annotate(is_reverse=Q(type_name=ApiMethod.REVERSE))
    rows = list(steps.values_list("changed_at", "job_pair__pair", "is_reverse"))
    entries = AuditEntry.objects.filter(IS_OUT_OF_BAND_TRANSITION, pair_key__in=build_in_subquery(pair_keys))
    entry_rows = entries.values_list("at", "pair_key", "details__before__source", "details__after__source")
    rows += [(occurred_at, key, old_source != new_source) for occurred_at, key, old_source, new_source in entry_rows]

    transitions = defaultdict(list)
    for occurred_at, key, is_reverse in sorted(rows):
        transitions[key].append(MirrorTransition(occurred_at, is_reverse))
    return transitions
