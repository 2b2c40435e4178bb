import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lyftctl.codecs.content import Content
from lyftctl.codecs.decoding import decode
from lyftctl.codecs.lines import LineReader
from lyftctl.codecs.positions import Position
from lyftctl.model.ledger import Origin
from lyftctl.sdk.line_format import LineFormat

LIMIT = 30
ORIGIN = Origin("step", "records", "g")


class Stored(Content):
    def __init__(self, data):
        self.data = data
        super().__init__()

    def stored(self, offset, size):
        return self.data[offset : offset + size]

    def stamp(self):
        return len(self.data), 0


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    texts=st.lists(st.text("aĊ\u0a00\u0100", max_size=12) | st.just("x" * 5000), max_size=8),
    codec=st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    budget=st.integers(1, 200),
    compress=st.booleans(),
)
def test_lines_come_out_the_same_however_they_are_cut(texts, codec, ending, budget, compress):
    data = ending.join(texts).encode(codec)
    data = gzip.compress(data) if compress else data
    lines = LineFormat("text", codec, LIMIT)
    position, found = Position("records", 0), {}
    while True:
        content = Stored(data)  # afresh each time, as after a restart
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
def test_a_lone_cr_ends_lines_only_in_a_file_with_no_lf(budget, data, texts):
    reader = LineReader(Stored(data), Position("records", 0), ORIGIN, LineFormat("text"))
    chunks = list(iter(lambda: reader.read(budget, complete=True), None))
    assert [event["_raw"] for chunk in chunks for event in decode(chunk, "run")[0].events] == texts
