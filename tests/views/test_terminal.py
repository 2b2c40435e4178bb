import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lyftctl.views.lines import Line, Node, Span, bold, indent, table, tree, visible
from lyftctl.views.terminal import render


def drawn(lines, width=None, colour=False, **options):
    return "".join(render(lines, width=width, colour=colour, **options)).splitlines()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("[bold]x[/bold] :smile: café 日本", "[bold]x[/bold] :smile: café 日本"),
        ("\x1b[2Jgone", r"\u001b[2Jgone"),
        ("one\r\nError: forged", r"one\r\nError: forged"),
        ("\x9b\x7f\u202e", r"\u009b\u007f\u202e"),
        ("caf\udce9", r"caf\udce9"),
    ],
)
def test_text_stays_text(text, shown):
    assert drawn([Line(text), Line(lead=[bold(text)])]) == [shown, shown]


@given(st.text())
def test_a_printed_event_is_still_the_same_json(text):
    shown = visible(json.dumps(text, ensure_ascii=False))
    assert shown.isprintable()
    assert json.loads(shown) == text


def test_piped_lines_are_never_wrapped():
    assert drawn([Line("word " * 99 + "end")]) == ["word " * 99 + "end"]


def test_a_terminal_wraps_at_spaces_and_keeps_a_path_whole():
    path = "a-long/" * 9
    assert drawn([Line(f"cannot read {path} today", lead=["Error: "])], width=40) == [
        "Error: cannot read",
        f"       {path}",
        "       today",
    ]


def test_a_style_follows_its_words_across_a_wrap():
    line = Line("a" * 15, Span(" bbb ccc", "red"), " d")
    assert drawn([line], width=20, colour=True) == ["a" * 15 + "\x1b[31m bbb\x1b[0m", "\x1b[31mccc\x1b[0m d"]


def test_tree_guides_go_on_beside_a_wrapped_line():
    root = Node(Line("root"), [Node(Line("a" * 20 + " more"), [Node(Line("leaf"))]), Node(Line("last"))])
    assert drawn(tree(root), width=24) == ["root", "├─ " + "a" * 20, "│  more", "│  └─ leaf", "└─ last"]


def test_a_tree_falls_back_to_ascii():
    root = Node(Line("root"), [Node(Line("a")), Node(Line("b"))])
    assert drawn(tree(root), unicode=False) == ["root", "|- a", "`- b"]


def test_columns_align_on_what_is_shown():
    assert drawn(table([("a\n", "1"), ("b", "2")])) == [r"a\n  1", "b    2"]


def test_a_command_is_never_broken():
    command = "`lyftctl dead-letters list mail --state /var/lib/lyftctl`"
    assert drawn([Line(f"Now run {command}, and look.")], width=30) == ["Now run", f"{command},", "and look."]


def test_a_cramped_last_column_goes_below_its_row_on_a_terminal_only():
    name, cause = "postfix-mail-delivery-log", "the disk that holds the output is full"
    rows = list(indent(table([(name, "blocked", cause), ("b", "running", ""), ("", "", "a note")])))
    assert drawn(rows, width=40) == [
        f"  {name}  blocked",
        "      the disk that holds the output is",
        "      full",
        f"  {'b':25}  running",
        "      a note",
    ]
    assert len(drawn(rows, width=80)) == len(drawn(rows)) == 3


def test_other_cells_that_do_not_fit_go_below_too():
    assert drawn(table([("a" * 30, "b" * 15, "c")]), width=40) == ["a" * 30, f"    {'b' * 15}  c"]
