"""The invariant of `accept_safe_changes`, over random safeguards and labels."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from replication.groups.domain.label_changes import accept_safe_changes, compare_labels
from replication.groups.domain.safeguards import REPLICATION_RESOURCE, GroupRule, Label, LabelledPair, Safeguards
from replication.plans.domain.policy import ApprovalRequirement
from tests.support.harness import DESTINATION, PAIR_KEY, SOURCE

SELECTORS = ["a", "a=1", "b", "b=1", "c=2"]
SCOPES = st.sampled_from(["group:1", "project:shop", *(f"label:{selector}" for selector in SELECTORS)])
REQUIREMENTS = st.builds(ApprovalRequirement, st.integers(0, 3), st.booleans())
WAVES = st.lists(st.frozensets(st.sampled_from(SELECTORS), min_size=1, max_size=2), max_size=2).map(tuple)
SAFEGUARDS = st.builds(
    Safeguards,
    st.dictionaries(SCOPES, st.dictionaries(st.sampled_from(["promote", "resume"]), REQUIREMENTS, min_size=1)),
    st.fixed_dictionaries({"group:1": st.builds(GroupRule, st.just("G"), st.just(frozenset()), WAVES, st.booleans())}),
)


def build_pair(values):
    return LabelledPair(
        PAIR_KEY, (SOURCE, DESTINATION), frozenset(Label(*location, value) for location, value in values.items())
    )


PAIRS = st.dictionaries(
    st.tuples(st.sampled_from([SOURCE, DESTINATION, REPLICATION_RESOURCE]), st.sampled_from("abc")),
    st.sampled_from("12"),
).map(build_pair)


@pytest.mark.slow
@settings(max_examples=500)
@given(SAFEGUARDS, PAIRS, PAIRS)
# Accepting `a` while `b` is held would put the pair in a group that it was never in.
@example(
    Safeguards(
        {"label:b": {"promote": ApprovalRequirement(2)}, "group:1": {"promote": ApprovalRequirement(3)}},
        {"group:1": GroupRule("G", frozenset(), (frozenset("ab"),), is_locked=False)},
    ),
    build_pair({(SOURCE, "b"): "1"}),
    build_pair({(SOURCE, "a"): "1"}),
)
def test_effective_protection_is_exactly_the_stricter_of_confirmed_and_current(safeguards, confirmed, current):
    accepted = accept_safe_changes(confirmed, current, (), safeguards)
    old, held, new = map(safeguards.get_protection, (confirmed, accepted, current))
    assert held.is_at_least_as_strict_as(old)
    assert held.combine_with(new) == old.combine_with(new)
    assert bool(compare_labels(accepted, current, safeguards).loosened_safeguards) == (accepted != current)
