"""A policy's scope columns, and their constraints."""

import pytest
from django.db import IntegrityError
from django.db.models import ProtectedError

from replication.groups.models import Group
from replication.plans.models import Policy

SCOPES = ["everything", "group:12", "project:example.com:shop", "label:env", "label:env=prod"]


@pytest.fixture
def group(db):
    return Group.objects.create(id=12, name="Shop")


def create_policy(**fields):
    return Policy.objects.create(action_name="promote", approver_count=1, requires_ticket=False, **fields)


def test_for_scope_returns_only_policy_of_that_scope(group):
    for scope in SCOPES:
        create_policy(scope=scope)
    assert [Policy.objects.for_scope(scope).get().scope for scope in SCOPES] == SCOPES


@pytest.mark.parametrize("scope", SCOPES)
def test_database_allows_one_policy_per_action_and_scope(group, scope):
    create_policy(scope=scope)
    with pytest.raises(IntegrityError):
        create_policy(scope=scope)


def test_database_rejects_policy_with_two_scopes(group):
    with pytest.raises(IntegrityError):
        create_policy(group=group, project_id="shop")


def test_group_with_policy_cannot_be_deleted(group):
    create_policy(group=group)
    with pytest.raises(ProtectedError):
        group.delete()


@pytest.mark.parametrize("scope", ["", "label:", "pair:abc", "group:x"])
def test_malformed_scope_is_rejected(scope):
    with pytest.raises(ValueError, match=r"[Ii]nvalid"):
        Policy(scope=scope)
