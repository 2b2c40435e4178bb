import pytest

from lyftctl.control.workflow.tree import Tree
from lyftctl.model.errors import LyftError


def refusal(raw):
    with pytest.raises(LyftError) as caught:
        Tree("f", raw)
    [problem] = caught.value.problems
    return problem


@pytest.mark.parametrize(
    "text", ["on", "no", "010", "1:30", "2024-01-02", "0x1f", "1_000", "12e4567", ".nan"]
)
def test_what_only_yaml_would_retype_stays_text(text):
    assert Tree("f", f"a: {text}".encode()).data == {"a": text}


def test_json_scalars_keep_their_type_and_keys_are_text():
    data = Tree("f", b"404: [1, -2.0, true, null, '3', !!str 4, 18446744073709551616]\ntrue:").data
    assert repr(data) == "{'404': [1, -2.0, True, None, '3', '4', 18446744073709551616], 'true': None}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_boms_and_crlf_change_neither_values_nor_lines(encoding):
    tree = Tree("f", "a: é\r\nb: |\r\n  x\r\n  y\r\n".encode(encoding))
    assert (tree.data, tree.line(("b",), 2)) == ({"a": "é", "b": "x\ny\n"}, 4)


def test_a_repeated_key_names_both_lines():
    [problem] = Tree("f", b"a:\n  - b: 1\n    b: 2\n").problems
    assert (problem.line, problem.message) == (3, "repeated key `b`")
    assert "line 2" in problem.hint


def test_merged_keys_give_way_and_keep_their_own_lines():
    tree = Tree("f", b"a: &a {x: 1, y: 1}\nb:\n  y: 2\n  <<: *a\n")
    assert (tree.data["b"], tree.problems) == ({"x": 1, "y": 2}, [])
    assert (tree.line(("b", "x")), tree.line(("b", "y"))) == (1, 3)


def test_a_line_of_a_folded_text_is_traced_to_its_source():
    tree = Tree("f", b"a: >\n  one\n  two\n\n  three\n")
    assert [tree.line(("a",), line) for line in (1, 2)] == [2, 5]


def test_aliases_cannot_multiply_without_end():
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 20)]
    assert "aliases" in refusal("\n".join(["a0: &a0 x", *lines]).encode()).message


@pytest.mark.parametrize(
    "raw", [b"- " * 1_000_000, b"a: &a [*a]", b"a: &a {<<: *a}"], ids=["deep", "loop", "merge"]
)
def test_endless_nesting_is_refused(raw):
    assert "nest" in refusal(raw).message


@pytest.mark.parametrize("value", ["{{ x }}/a", "{path: {{ x }}/a}", "a: b", "*.log", "{h: ${secret|a/b}}"])
def test_a_value_that_needs_quotes_gets_a_hint(value):
    problem = refusal(f"a: 1\nb: {value}\n".encode())
    assert problem.line == 2
    assert "quotes" in problem.hint


def test_a_syntax_error_does_not_quote_the_line():
    assert "CANARY" not in repr(refusal(b'token: "CANARY\nb: [\n'))


def test_bytes_that_are_not_text_are_located():
    assert refusal(b"a: 1\nb: caf\xe9 x\n").line == 2


def test_tags_are_refused():
    assert [problem.line for problem in Tree("f", b"a: 1\nb: !include x\n").problems] == [2]


@pytest.mark.parametrize(
    ("text", "hint"),
    [("```yaml\na: 1\n```\n", "Markdown fence"), ("a:\xa01\nb: 2\n", "line 1 has a no-break")],
)
def test_what_pasting_leaves_behind_gets_a_hint(text, hint):
    assert hint in refusal(text.encode()).hint
