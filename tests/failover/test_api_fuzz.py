"""Schemathesis, from the OpenAPI document. FUZZ_EXAMPLES sets how many calls each operation gets."""

import os

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from replication.authentication.tokens.domain import TokenScope
from replication.groups.domain.waves import WaveRule
from tests.support.api import create_token_secret
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE
from tests.terraform.plan_builders import REPLICATION_ADDRESS

EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 8))


@pytest.fixture
def schema(harness, settings):
    settings.ALLOWED_HOSTS = ["localhost"]
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)  # which would end the test's transaction
    yield schemathesis.openapi.from_wsgi("/api/v1/openapi.json", get_wsgi_application())
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.mark.slow
def test_generated_calls_get_no_server_error_and_conform_to_schema(harness, schema):
    job = harness.run_job("promote", DESTINATION)
    harness.create_group(WaveRule("All", pair_keys=(PAIR_KEY,)))
    headers = {"Authorization": f"Bearer {create_token_secret(harness, 'admin', *TokenScope)}"}
    status_codes = set()
    source_name = SOURCE.short_name
    destination_name = DESTINATION.short_name
    existing_pairs = st.sampled_from(
        [
            [{"keep": destination_name}],
            [{"keep": destination_name, "overwrite": source_name}],
            [{"keep": source_name, "overwrite": destination_name}],
        ]
    )

    @settings(max_examples=EXAMPLE_COUNT, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(data=st.data())
    def check_operation(cases, data):
        case = data.draw(cases)
        # Random names stop at the first check, so half of the calls name what exists.
        if data.draw(st.booleans()):
            existing_ids = {"id": job.pk, "key": PAIR_KEY}
            case.path_parameters = {name: existing_ids.get(name, value) for name, value in case.path_parameters.items()}
            if isinstance(case.body, dict) and "action" in case.body:
                case.body |= {"pairs": data.draw(existing_pairs), "group": ""}
            if isinstance(case.body, dict) and isinstance(resources := case.body.get("resources"), list):
                existing_names = {"volume": str(SOURCE), "address": REPLICATION_ADDRESS}
                case.body |= {
                    "resources": [resource | existing_names for resource in resources if isinstance(resource, dict)]
                }
        # Django rejects a generated host before the API sees the call.
        response = case.call(headers=headers | {"Host": "localhost"})
        case.validate_response(response, [not_a_server_error, response_schema_conformance, content_type_conformance])
        status_codes.add(response.status_code)

    for operation in schema.get_all_operations():
        check_operation(
            st.one_of(operation.ok().as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode)
        )
    assert status_codes >= {200, 404, 409, 422}
