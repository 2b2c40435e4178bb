import pytest

from tests.support.actions import Bench


@pytest.fixture
def extract(tmp_path):
    return Bench(tmp_path, "extract")


ACCESS = '::1 - jo ann [03/Mar/2025:09:15:02 +0100] "{}" 200 -'


@pytest.mark.parametrize(
    ("options", "event"),
    [
        ("pattern: '(.)=(.)', output-fields: [k, v]", {"k": "a", "v": "1"}),
        ("pattern: '(?<k>.)=(.)', output-fields: [v.w]", {"k": "a", "v": {"w": "1"}}),
        ("pattern: '(?<k>.)=(.)', output-fields: [x, y]", {"x": "a", "y": "1"}),
        ("pattern: '(.)=(?P<v>(1|2))(?<rest>x)?'", {"v": "1", "rest": None}),
        ("pattern: '=(?<_raw>.)'", {"_raw": "1"}),
    ],
)
def test_groups_become_fields(extract, options, event):
    assert extract.run(f"{{{options}, remove: true}}", "a=1").events == [event]


@pytest.mark.parametrize(
    ("option", "kept", "counted"), [("remove", 3, 3), ("drop", 0, 3), ("suppress-warnings", 3, 0)]
)
def test_a_non_match_is_untouched_and_counted(extract, option, kept, counted):
    events = [{"_raw": "x"}, {"_raw": 1}, {}]
    seen = extract.run(f"{{pattern: '(?<n>1)', {option}: true}}", *events)
    assert (seen.events, seen.notes.total()) == (events[:kept], counted)


def test_a_field_is_replaced_only_on_request_and_never_by_an_absent_group(extract, act):
    event = {"_raw": "1", "a": "old", "b": "old"}
    assert "`a` already holds" in extract.run("{pattern: '(?<a>1)'}", event).errors[0]
    options = {"pattern": "(?<a>1)(?<b>2)?", "overwrite": True}
    assert act("extract", options, event) == [event | {"a": "1"}]


@pytest.mark.parametrize(
    ("pattern", "text", "message", "kept"),
    [
        ("E (?<message>.*)", "E boom\n  at main", "boom", True),
        ("E (?<message>.*)", "first\nE boom", "boom", True),
        (r"E (?<message>.*)\n", "E boom\n  at main", "boom", True),
        (r"\nE (?<message>.*)", "first\nE boom", "boom", True),
        ("(?s)E (?<message>.*)", "E boom\n  at main", "boom\n  at main", False),
        ("E (?<message>b)", "\n1 E boom\n \n", "b", False),
    ],
)
def test_remove_loses_no_line_outside_the_match(extract, pattern, text, message, kept):
    seen = extract.run(f"{{pattern: '{pattern}', remove: true}}", text)
    assert seen.events == [{"message": message} | ({"_raw": text} if kept else {})]
    assert ["(?s)" in note for note in seen.notes.elements()] == [True] * kept


def test_lines_that_a_group_would_displace_fail_their_event(extract):
    seen = extract.run("{pattern: 'E (?<_raw>.*)', remove: true, overwrite: true}", "E a\nb", "E c")
    assert seen.events == [{"_raw": "c"}]
    assert ["(?s)" in reason for reason in seen.errors] == [True]


def test_a_runaway_pattern_fails_only_its_event(extract, monkeypatch):
    monkeypatch.setattr("lyftctl.sdk.patterns.TIMEOUT_SECONDS", 0.05)
    seen = extract.run(r"{pattern: '^(?<x>(.*a){12})\d$'}", "a" * 5000, "a" * 12 + "1")
    assert "took too long" in seen.errors[0]
    assert [event["x"] for event in seen.events] == ["a" * 12]


@pytest.mark.parametrize(
    ("name", "line", "fields"),
    [
        ("apache-common", ACCESS.format("GET /a HTTP/1.1"), {"user": "jo ann", "path": "/a", "bytes": None}),
        ("apache-common", ACCESS.format("-"), {"method": None, "bad_request": None, "status": "200"}),
        ("apache-common", ACCESS.format("GET /a b HTTP/1.1"), {"bad_request": "GET /a b HTTP/1.1"}),
        ("apache-combined", ACCESS.format("GET /") + r' "-" "a \"b\""', {"user_agent": r"a \"b\""}),
        ("nginx", ACCESS.format("GET /") + ' "-x" "-" "::2"', {"referrer": "-x", "forwarded_for": "::2"}),
        (
            "syslog",
            "<34>Oct  1 22:14:15 web su[7]: failed: twice",
            {"priority": "34", "host": "web", "app": "su", "pid": "7", "message": "failed: twice"},
        ),
        ("syslog", "Oct 11 22:14:15 cron: ran", {"host": None, "app": "cron", "message": "ran"}),
        (
            "syslog-rfc3164",
            "2025-03-03T09:15:02+01:00 web -- MARK --",
            {"app": None, "message": "-- MARK --"},
        ),
        (
            "syslog",
            '<165>1 2025-03-03T09:15:02Z web app - ID47 [a@1 k="]"][b@1] \ufeffhi',
            {"pid": None, "message_id": "ID47", "structured_data": '[a@1 k="]"][b@1]', "message": "hi"},
        ),
        ("syslog-rfc5424", "<0>1 - - - - - -", {"timestamp": None, "message": None}),
    ],
)
def test_named_patterns_read_their_formats(extract, name, line, fields):
    [event] = extract.run(f"{{pattern: {name}}}", line).events
    assert {key: event[key] for key in fields} == fields


def test_a_named_pattern_does_not_take_part_of_a_line(extract):
    line = ACCESS.format("GET /") + ' "-" "curl"'
    assert extract.run("{pattern: apache-common, remove: true}", line).events == [{"_raw": line}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("{pattern: '(a'}", "not a regular expression"),
        ("{pattern: apache}", "apache-combined"),
        ("{pattern: '(a)'}", "1 unnamed group and `output-fields` names 0"),
        ("{pattern: '(a)(b)', output-fields: [x]}", "2 unnamed groups"),
        ("{pattern: '(?<x>a)(b)', output-fields: [x]}", "`x` is set twice"),
    ],
)
def test_validate_refuses(extract, options, message):
    assert message in extract.refusal(options)
