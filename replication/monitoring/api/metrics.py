"""/metrics, in Prometheus's text format."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from replication.authentication.tokens.api import Bearer
from replication.authentication.tokens.domain import TokenScope
from replication.common.api.errors import ApiError, build_method_not_allowed_response
from replication.common.database import read_snapshot
from replication.monitoring.selectors.metrics import (
    Gauge,
    collect_fleet_metrics,
    collect_pair_metrics,
    collect_problem_metrics,
    collect_process_metrics,
    collect_readiness_metrics,
)


@dataclass(frozen=True)
class _GaugeCollector:
    """Adapts `Gauge` to the collector protocol of prometheus_client."""

    gauges: Iterable[Gauge]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for gauge in self.gauges:
            family = GaugeMetricFamily(f"mirrordeck_{gauge.name}", gauge.description, labels=gauge.label_names)
            for sample in gauge.samples:
                value = sample[-1]
                family.add_metric(sample[:-1], value.timestamp() if isinstance(value, datetime) else value or 0)
            yield family


@csrf_exempt
@login_not_required
def export_metrics(request: HttpRequest) -> HttpResponse:
    if request.method != "GET":
        return build_method_not_allowed_response("GET")
    try:
        token = Bearer(TokenScope.METRICS)(request)
    except ApiError as error:
        return error.build_response()

    collectors = [collect_fleet_metrics, collect_problem_metrics, collect_readiness_metrics, collect_process_metrics]
    if request.GET.get("pairs", "").lower() in ("true", "1"):
        collectors.append(collect_pair_metrics)
    now = timezone.now()
    with read_snapshot():
        gauges = [gauge for collect_metrics in collectors for gauge in collect_metrics(now)]
    gauges.append(Gauge.from_value("token_expiry_timestamp_seconds", "When this token expires.", token.expires_at))
    return HttpResponse(generate_latest(_GaugeCollector(gauges)), content_type=CONTENT_TYPE_PLAIN_0_0_4)
