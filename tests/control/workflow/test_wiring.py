import pytest

ECHO = "input: {echo: {event: x}}"
SPLIT = f"a: {{{ECHO}, dispatch: {{clone: [left, right]}}}}"
DURABLE = "transport: {file-store: {path: spool}}"


def workflow(*steps):
    """The first step is on line 3."""
    return "name: w\nsteps:\n" + "".join(f"  {step}\n" for step in steps)


def sink(name, source, extra="output: discard"):
    return f"{name}: {{from: {source}, {extra}}}"


def file(path):
    return f"output: {{file: {{path: {path}}}}}"


A = f"a: {{{ECHO}}}"


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([SPLIT, sink("b", "a.left")], "3: steps.a: nothing reads `a.right`"),
        ([SPLIT, sink("b", "[a.left, a.rihgt]")], "unknown port `a.rihgt` (did you mean `a.right`?)"),
        ([SPLIT, sink("b", "a")], "4: steps.b.from: `a` dispatches to ports (name one: a.left, a.right)"),
        ([A, sink("b", "a"), sink("c", "b")], "5: steps.c.from: `b` ends in an output"),
        ([A, sink("b", "[a, a.out]")], "`a` is listed twice"),
        ([A, "b: {form: a, output: discard}"], "did you mean `from`?"),
        ([A, "b: {from: a, ouput: discard}"], "did you mean `output`?"),
        ([A, "b: {output: discard}"], "4: steps.b: a step needs `input` or `from`"),
        ([A, sink("b", "a", f"{ECHO}, output: discard")], "not both"),
        ([f"a: {{{ECHO}, {DURABLE}, output: discard}}"], "takes no transport"),
        ([A, sink("b", "a", "transport: chanel, output: discard")], "did you mean `channel`?"),
        ([A, sink("b", "a", "transport: {channel: {size: 1}}, output: discard")], "unknown key `size`"),
        ([A, "b: {from: [a, c]}", "c: {from: b}"], "steps form a cycle: b -> c -> b"),
        ([A, sink("b", "[a, b.errors]")], "steps form a cycle: b -> b"),
        (
            [A, f"b: {{from: a, {DURABLE}}}", sink("c", "[a, b]")],
            "4: steps.b.transport: channels also join `a`",
        ),
        (
            [
                A,
                f"b: {{from: a, {DURABLE}}}",
                "c: {from: b, transport: {file-store: {path: s}}}",
                sink("d", "[a, c]"),
            ],
            "jobs form a cycle: a -> b -> a",
        ),
        ([A, sink("b", "a", file("o")), sink("c", "a", file("x/../o"))], "o is also the file of step `b`"),
        (
            [A, sink("b", "a", f"{DURABLE}, {file('spool/o')}")],
            "spool/o is inside the durable edge of step `b`",
        ),
        ([A, sink("b", "a", "moved-from: a, output: discard")], "`a` is still a step"),
        (
            [f"a: {{{ECHO}, moved-from: z}}", sink("b", "a", "moved-from: z, output: discard")],
            "already moved",
        ),
    ],
)
def test_a_faulty_graph_gives_one_message(faults, steps, expected):
    [fault] = faults(workflow(*steps))
    assert expected in fault


def test_an_absolute_and_a_relative_path_can_clash(faults, tmp_path):
    [fault] = faults(workflow(A, sink("b", "a", file("o")), sink("c", "a", file(tmp_path.resolve() / "o"))))
    assert "is also the file of step `b`" in fault


def test_each_cycle_is_reported(faults):
    assert len(faults(workflow("a: {from: b}", "b: {from: a}", "c: {from: d}", "d: {from: c}"))) == 2


def test_moves_go_from_the_old_name_to_the_new(loaded):
    assert loaded(workflow(A, sink("b", "a", "moved-from: z, output: discard"))).moves == {"z": "b"}


def test_a_later_problem_is_located_at_a_step_or_its_key(loaded):
    flow = loaded(workflow(A, "b:", "  from: a", "  output: discard"))
    assert flow.problem("b", "no").line == 4
