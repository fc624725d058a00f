"""The group editor: label syntax, validation errors, warnings and deletion."""

import pytest

from replication.groups.domain.waves import WaveRule
from replication.groups.models import Group
from replication.groups.services.locks import set_lock
from replication.integrations.netapp.names import VolumeName
from replication.inventory.domain.label_syntax import parse_labels
from replication.plans.models import Policy
from tests.support.assertions import raises_domain_error
from tests.support.harness import DESTINATION, SOURCE

LABEL_SYNTAXES = [
    "labels.app=orders labels.env=prod",
    "app='orders' env=“prod”",
    "app=orders AND env=prod",
    "labels.app:orders && labels.env == prod",
    '{"app": "orders", "env": "prod"}',
    'labels = {\n app = "orders"\n env = "prod"\n}',
    "labels:\n  app: orders\n  env: prod",
    "--labels=app=orders,env=prod",
    '--filter="(labels.app=orders) AND labels.env=prod"',
    "app=orders; env=prod; APP=Orders",
]


def post_new_group(harness, *wave_labels):
    form = {"name": "Shop", "form-TOTAL_FORMS": len(wave_labels), "form-INITIAL_FORMS": 0}
    form |= {f"form-{index}-labels": labels for index, labels in enumerate(wave_labels)}
    return harness.create_client("operator").post("/groups/new/", form, follow=True)


@pytest.mark.parametrize("text", LABEL_SYNTAXES)
def test_common_spellings_match_in_groups_and_search(harness, text):
    ((key, _, _),) = harness.add_pairs("x", labels={"app": "orders", "env": "prod"})
    assert post_new_group(harness, text).context["member_count"] == 1
    assert Group.objects.get().waves[0].labels == ("app=orders", "env=prod")
    assert list(harness.create_client("viewer").get("/pairs/", {"q": text}).context["page"]) == [key]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("labels.app:*", "app"), ("labels=x", "labels=x"), ("app=", "app="), ("state=or", "state=or")],
)
def test_edge_cases_parse_to_one_label(text, expected):
    assert parse_labels(text) == (expected,)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("app=a OR app=b", "label_operator_unsupported"),
        ("NOT env=prod", "label_operator_unsupported"),
        ("env!=prod", "label_operator_unsupported"),
        ("-labels.env:*", "label_operator_unsupported"),
        ("app=ord*", "label_invalid"),
        ("app=a=b", "label_invalid"),
        ("=orders", "label_invalid"),
    ],
)
def test_unsupported_syntax_is_refused(text, code):
    with raises_domain_error(code):
        parse_labels(text)


def test_unsupported_operator_is_named_in_group_editor_and_search(harness):
    response = post_new_group(harness, "app=a OR app=b")
    assert response.context["wave_forms"][0].has_error("labels", "label_operator_unsupported")
    assert "“OR” is not supported" in response.text
    assert not Group.objects.exists()
    assert "“OR” is not supported" in harness.create_client("viewer").get("/pairs/", {"q": "app=a OR app=b"}).text


@pytest.mark.parametrize(("query", "is_refused"), [("app=ord*", True), ("labels.app:*", False)])
def test_search_names_wildcard_in_label(harness, query, is_refused):
    assert (
        "cannot contain the wildcard" in harness.create_client("viewer").get("/pairs/", {"q": query}).text
    ) == is_refused


def test_policy_accepts_gcloud_filter_syntax(harness):
    form = {"actions": ["promote"], "scope": "label", "approvers": 2, "label": "labels.env='prod'"}
    harness.create_client("admin").post("/settings/policies/", form)
    assert Policy.objects.get().scope == "label:env=prod"


@pytest.mark.parametrize(("second_wave", "codes"), [("tier=2", []), ("tier=3", ["empty_wave"])])
def test_saved_group_warns_of_empty_wave(harness, second_wave, codes):
    harness.add_pairs("x", labels={"tier": "1"})
    harness.add_pairs("y", labels={"tier": "2"})
    response = post_new_group(harness, "tier=1", second_wave)
    assert [warning.code for warning in response.context["warnings"]] == codes
    assert ("is labelled tier=3" in response.text) == bool(codes)


@pytest.mark.parametrize("location", [SOURCE.location, f"{SOURCE.location}-b"])
def test_saved_group_warns_of_mixed_directions(harness, location):
    destination = VolumeName(f"{SOURCE}-y".replace(SOURCE.location, location))
    harness.cloud.add_pair(f"{DESTINATION}-y", destination, labels={"app": "shop"})
    harness.add_pairs("x", labels={"app": "shop"})
    assert [warning.code for warning in post_new_group(harness, "app=shop").context["warnings"]] == ["mixed_directions"]


@pytest.mark.parametrize(("field_name", "code"), [("names", "unresolved_name"), ("name", "empty_wave")])
def test_invalid_wave_has_error_at_its_field(harness, field_name, code):
    data = {"name": "Shop", "form-TOTAL_FORMS": 1, "form-INITIAL_FORMS": 0, f"form-0-{field_name}": "missing"}
    response = harness.create_client("operator").post("/groups/new/", data)
    assert response.context["wave_forms"][0].has_error(field_name, code)
    assert f'id="id_form-0-{field_name}_error"' in response.text
    assert not Group.objects.exists()


def test_group_without_waves_or_with_duplicate_name_is_not_saved(harness):
    (error,) = post_new_group(harness, "").context["wave_forms"].non_form_errors().as_data()
    assert error.code == "no_waves"
    post_new_group(harness, "app=a")
    assert post_new_group(harness, "app=b").context["form"].has_error("name", "duplicate_group_name")
    assert Group.objects.count() == 1


@pytest.mark.parametrize("is_locked", [False, True])
def test_group_is_deleted_only_if_not_locked(harness, is_locked):
    group = harness.create_group(WaveRule("All", ("app=a",)))
    if is_locked:
        set_lock(group.scope, user=harness.admin, reason="Legal hold")
    response = harness.create_client("operator").post(f"/groups/{group.id}/delete/", follow=True)
    assert response.resolver_match.url_name == ("edit-group" if is_locked else "groups")
    assert Group.objects.exists() == is_locked
