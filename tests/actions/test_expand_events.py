import pytest


@pytest.mark.parametrize(
    ("options", "made"),
    [
        ({}, [{"id": 1, "a": {"list": {"id": 2}}}, {"id": 1, "a": {"list": {}}}]),
        ({"output-field": "x"}, [{"id": 1, "a": {}, "x": {"id": 2}}, {"id": 1, "a": {}, "x": {}}]),
        ({"merge": True, "overwrite": True}, [{"id": 2, "a": {}}, {"id": 1, "a": {}}]),
    ],
)
def test_each_element_makes_an_event(act, options, made):
    event = {"id": 1, "a": {"list": [{"id": 2}, {}]}}
    assert act("expand-events", {"input-field": "a.list", **options}, event) == [made]


def test_an_empty_array_makes_no_event_unless_it_is_kept(act):
    assert act("expand-events", {"input-field": "a"}, {"a": []}) == [[]]
    assert act("expand-events", {"input-field": "a", "keep-empty": True}, {"a": []}) == [{"a": []}]


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({}, "no field"),
        ({"a": {}}, "not an array"),
        ({"a": [{}, 1]}, "not an object"),
        ({"a": [{}, {"id": 2}], "id": 1}, "already holds"),
        ({"a": [{}] * 100_001}, "the limit"),
    ],
)
def test_an_event_that_cannot_be_expanded_fails_whole(act, event, reason):
    assert reason in act("expand-events", {"input-field": "a", "merge": True}, event)[0].reason
