"""Rule 3: the typed confirmation."""

import pytest

from replication.plans.domain.actions import PROMOTE, REVERSE_RESUME
from replication.plans.domain.confirmation import validate_confirmation_text
from tests.plans.builders import build_plan
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION


@pytest.mark.parametrize(
    "text",
    [
        "us-central1/orders",
        "  US-Central1 / Orders\r\n",
        "shop/us-central1/orders",
        str(DESTINATION),
        "us-central1 orders",
    ],
)
def test_confirmation_accepts_variants_of_volume_name(text):
    validate_confirmation_text(build_plan(PROMOTE), text)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("us-central1/orders", "confirmation_other_volume"),
        (str(DESTINATION), "confirmation_other_volume"),
        ("orders", "confirmation_needs_location"),
        ("us-east4", "confirmation_mismatch"),
        ("other/us-east4/orders", "confirmation_mismatch"),
        (" ", "confirmation_mismatch"),
    ],
)
def test_overwrite_confirmation_rejects_any_other_name(text, code):
    with raises_domain_error(code):
        validate_confirmation_text(build_plan(REVERSE_RESUME), text)
