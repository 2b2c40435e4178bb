import pytest


@pytest.mark.parametrize(
    ("fields", "event", "copied"),
    [
        ({"a": "x", "absent": "y"}, {"a": None}, {"a": None, "x": None}),
        ({"a": "b", "b": "c"}, {"a": 1}, {"a": 1, "b": 1}),
        ({"a": "x.y", "b": "x"}, {"a": 1, "b": {}}, {"a": 1, "b": {}, "x": {"y": 1}}),
    ],
)
@pytest.mark.parametrize("order", [list, reversed])
def test_values_come_from_the_event_as_it_entered(act, order, fields, event, copied):
    assert act("copy", {"fields": dict(order(fields.items()))}, event) == [copied]


def test_a_taken_name_fails_the_event_unless_overwritten(act):
    event = {"a": 1, "b": 1.0}
    assert "holds another value" in act("copy", {"fields": {"a": "b"}}, event)[0].reason
    assert repr(act("copy", {"fields": {"a": "b"}, "overwrite": True}, event)) == "[{'a': 1, 'b': 1}]"


def test_two_values_for_one_name_fail_even_with_overwrite(act):
    [failed] = act("copy", {"fields": {"a": "x", "b": "x"}, "overwrite": True}, {"a": 1, "b": 2})
    assert "two different values" in failed.reason
