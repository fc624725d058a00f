"""The members and member counts of groups."""

from django.utils import timezone

from replication.groups.domain.waves import WaveRule
from replication.groups.models import Group
from replication.groups.selectors.members import get_group_members, get_group_sizes
from replication.groups.services.groups import save_group
from replication.inventory.models.pairs import Pair
from tests.support.harness import PAIR_KEY


def test_member_count_is_recomputed_only_after_group_is_edited(harness, django_assert_num_queries):
    harness.add_pairs("x", "y", labels={"app": "shop"})
    group = Group()
    label_wave = WaveRule("Shop", ("app=shop",))
    save_group(group, user=harness.admin, name="Shop", notes="", waves=[label_wave])
    harness.poll()
    with django_assert_num_queries(1):
        assert get_group_sizes([group]) == [2]
    save_group(
        group, user=harness.admin, name="Shop", notes="", waves=[label_wave, WaveRule("Rest", pair_keys=(PAIR_KEY,))]
    )
    assert get_group_sizes([group]) == [3]


def test_pair_belongs_to_first_matching_wave_and_name_is_not_a_label(harness):
    (x_key, _, _), (y_key, _, _) = harness.add_pairs("x", "y", labels={"app": "shop"})
    group = Group()
    waves = [
        WaveRule("0", ("shop",), (x_key,)),
        WaveRule("1", ("app",)),
        WaveRule("2", ("app=shop",), (y_key, PAIR_KEY)),
    ]
    save_group(group, user=harness.admin, name="Shop", notes="", waves=waves)
    assert get_group_members(group) == {x_key: 0, y_key: 1, PAIR_KEY: 2}


def test_deleted_pair_stays_member_only_if_listed_by_key(harness):
    (x_key, _, _), (y_key, _, _) = harness.add_pairs("x", "y", labels={"app": "shop"})
    Pair.objects.update(removed_at=timezone.now())
    group = Group()
    save_group(group, user=harness.admin, name="Shop", notes="", waves=[WaveRule("0", ("APP=Shop",), (x_key,))])
    assert get_group_members(group) == {x_key: 0}
    Pair.objects.update(removed_at=None)
    assert get_group_members(group) == {x_key: 0, y_key: 0}


def test_wave_is_stored_with_keys_of_release_0_1_0(harness):
    group = harness.create_group(WaveRule("All", ("app=shop",), (PAIR_KEY,), requires_manual_start=True))
    assert group.waves_json == [{"name": "All", "labels": ["app=shop"], "keys": [PAIR_KEY], "pause": True}]
