import pytest
from pydantic import ValidationError

from tests.support.actions import Bench


@pytest.mark.parametrize(
    ("value", "added"),
    [
        (2.0, 2.0),
        (None, None),
        ("${n}", 7),
        ("${null}", None),
        ("${user.name} has ${n} ${tags}", 'ann has 7 ["a"]'),
        ("${missing||none}/${null||}/${n||0}", "none//7"),
        ({"all": ["${n}", 1]}, {"all": [7, 1]}),
        ("$${n} costs $5", "${n} costs $5"),
        ("${secret||no}", "no"),
    ],
)
def test_values_are_filled_from_the_event(act, value, added):
    event = {"n": 7, "null": None, "user": {"name": "ann"}, "tags": ["a"]}
    assert repr(act("add", {"output-fields": {"new": value}}, event)) == repr([{**event, "new": added}])


def test_an_existing_field_is_kept_unless_overwritten(act):
    event = {"a": 1}
    assert act("add", {"output-fields": {"a": "${missing}"}}, event)[0] is event
    assert act("add", {"output-fields": {"a": 1}, "overwrite": True}, event)[0] is event
    assert act("add", {"output-fields": {"a": True}, "overwrite": True}, event)[0]["a"] is True


def test_a_value_that_is_kept_in_place_of_another_is_counted(tmp_path):
    bench, events = Bench(tmp_path, "add"), [{"pin": 1}, {"pin": None}, {"pin": "x"}, {}]
    seen = bench.run("{output-fields: {pin: x}}", *events)
    assert seen.events == [*events[:3], {"pin": "x"}]
    assert seen.notes == {"add: kept the old `pin` (no `overwrite`)": 2}
    seen = bench.run("{output-fields: {pin: x}, overwrite: true}", *events)
    assert (seen.events, seen.notes) == ([{"pin": "x"}] * 4, {})


def test_references_read_the_event_as_it_came(act):
    options = {"output-fields": {"a": "${b}", "b": "${a}"}, "overwrite": True}
    assert act("add", options, {"a": 1, "b": 2}) == [{"a": 2, "b": 1}]


def test_a_missing_reference_fails_only_its_event(act):
    failed, passed = act("add", {"output-fields": {"x.y": "${a}"}}, {}, {"a": 1})
    assert "no field `a`" in failed.reason
    assert passed == {"a": 1, "x": {"y": 1}}


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"a": ["Bearer ${secret|api/token}"]}, "a secret is not allowed"),
        ({"a": "${b||${secret|api/token}}"}, "a secret is not allowed"),
        ({"a": "${open"}, "expected `"),
        ({"a": "${b|c}"}, "expected `"),
        ({"${a}": 1}, "not allowed here"),
        ({"a": float("nan")}, "JSON cannot hold"),
        ({"a": {}, "a.b": 1}, "set twice"),
    ],
)
def test_bad_fields_are_refused(act, fields, reason):
    with pytest.raises(ValidationError, match=reason):
        act("add", {"output-fields": fields})
