import pytest
from pydantic import ValidationError


@pytest.mark.parametrize(
    ("fields", "event", "renamed"),
    [
        ({"a": "x", "absent": "y"}, {"a": None, "b": 2}, {"x": None, "b": 2}),
        ({"a": "b", "b": "a"}, {"a": 1, "b": 2}, {"b": 1, "a": 2}),
        ({"a": "b", "b": "c"}, {"a": 1, "b": 2}, {"b": 1, "c": 2}),
        ({"a": "x", "b": "x"}, {"b": 2}, {"x": 2}),
        ({"a": "x"}, {"a": 1, "x": 1}, {"x": 1}),
        ({"a": "a.b"}, {"a": 1}, {"a": {"b": 1}}),
        ({"a.b": "x.y", "c": "x"}, {"a": {"b": 1}, "c": {"z": 2}}, {"a": {}, "x": {"z": 2, "y": 1}}),
    ],
)
@pytest.mark.parametrize("order", [list, reversed])
def test_fields_move_at_once_whatever_the_order_of_the_map(act, order, fields, event, renamed):
    assert repr(act("rename", {"fields": dict(order(fields.items()))}, event)) == repr([renamed])


@pytest.mark.parametrize("fields", [{"a": "b"}, {"a.b": "c"}, {"b": "b"}])
def test_an_event_with_nothing_to_rename_is_untouched(act, fields):
    event = {"b": 1}
    assert act("rename", {"fields": fields}, event)[0] is event


def test_a_taken_name_fails_the_event_unless_overwritten(act):
    event = {"a": 1, "b": True}
    assert "holds another value" in act("rename", {"fields": {"a": "b"}}, event)[0].reason
    assert repr(act("rename", {"fields": {"a": "b"}, "overwrite": True}, event)) == "[{'b': 1}]"


def test_two_values_for_one_name_fail_even_with_overwrite(act):
    [failed] = act("rename", {"fields": {"a": "x", "b": "x"}, "overwrite": True}, {"a": 1, "b": 2})
    assert "another field also moves there" in failed.reason


def test_moving_within_one_array_is_refused(act):
    with pytest.raises(ValidationError, match="also takes an element"):
        act("rename", {"fields": {"/a/0": "/a/1"}})
