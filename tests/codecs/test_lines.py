import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lyftctl.codecs.decoding import decode
from lyftctl.codecs.lines import LineReader
from lyftctl.codecs.positions import Position
from lyftctl.connectors.files.content import FileContent
from lyftctl.model.ledger import Origin
from lyftctl.sdk.line_format import LineFormat

LIMIT = 30
ORIGIN = Origin("step", "records", "g")


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    texts=st.lists(st.text("aĊ\u0a00\u0100", max_size=12) | st.just("x" * 5000), max_size=8),
    codec=st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    budget=st.integers(1, 200),
    compress=st.booleans(),
)
def test_lines_come_out_the_same_however_they_are_cut(
    tmp_path_factory, texts, codec, ending, budget, compress
):
    path, data = tmp_path_factory.getbasetemp() / "records", ending.join(texts).encode(codec)
    path.write_bytes(gzip.compress(data) if compress else data)
    lines = LineFormat("text", codec, LIMIT)
    position, found = Position("records", 0), {}
    while True:
        with FileContent(path) as content:  # afresh each time, as after a restart
            assert position.fits_throughout(content)
            reader = LineReader(content, position, ORIGIN, lines)
            chunk, position = reader.read(budget, complete=True), reader.position
        if chunk is None:
            break
        batch, failures = decode(chunk, "run")
        found |= {
            batch.table.lines[row]: it["_raw"] for it, row in zip(batch.events, batch.rows, strict=True)
        }
        found |= {failure.origin.line: None for failure in failures}
    expected = {at: text if len(text.encode()) <= LIMIT else None for at, text in enumerate(texts, 1) if text}
    assert found == expected


@pytest.mark.parametrize("budget", [1, 100])
@pytest.mark.parametrize(
    ("data", "texts"), [(b"a\rb\r\rc", ["a", "b", "c"]), (b"a\rb\nc\rd", ["a\rb", "c\rd"])]
)
def test_a_lone_cr_ends_lines_only_in_a_file_with_no_lf(tmp_path, budget, data, texts):
    (tmp_path / "records").write_bytes(data)
    with FileContent(tmp_path / "records") as content:
        reader = LineReader(content, Position("records", 0), ORIGIN, LineFormat("text"))
        chunks = list(iter(lambda: reader.read(budget, complete=True), None))
    assert [event["_raw"] for chunk in chunks for event in decode(chunk, "run")[0].events] == texts
