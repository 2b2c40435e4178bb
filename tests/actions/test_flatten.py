import pytest
from pydantic import ValidationError

EVENT = {"a": {"b": [1, {"c": None}], "e": [], "o": {}}, "n": 2.0}


@pytest.mark.parametrize(
    ("options", "empties"),
    [
        ({}, {"a.e": [], "a.o": {}}),
        ({"preserve-empty-arrays": False}, {"a.o": {}}),
        ({"preserve-empty-objects": False}, {"a.e": []}),
    ],
)
def test_every_leaf_is_named_by_its_path(act, options, empties):
    flat = {"a.b.0": 1, "a.b.1.c": None, **empties, "n": 2.0}
    assert repr(act("flatten", {"fields": {"all-fields": True}, **options}, EVENT)) == repr([flat])


def test_a_subset_leaves_the_rest(act):
    options = {"fields": {"subset": ["a.b", "n", "absent"]}, "separator": "_"}
    assert act("flatten", options, EVENT) == [
        {"a": {"e": [], "o": {}}, "n": 2.0, "a_b_0": 1, "a_b_1_c": None}
    ]


@pytest.mark.parametrize("options", [{}, {"fields": {"subset": ["a"]}}])
def test_two_values_for_one_name_fail_the_event_and_a_flat_one_is_untouched(act, options):
    flat = {"a": 1}
    failed, kept = act("flatten", options, {"a": {"b": 2}, "a.b": 1}, flat)
    assert "`a.b`" in failed.reason
    assert kept is flat


def test_all_fields_and_a_subset_together_are_refused(act):
    with pytest.raises(ValidationError, match="exactly one"):
        act("flatten", {"fields": {"all-fields": True, "subset": ["a"]}})
