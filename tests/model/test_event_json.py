from decimal import Decimal

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lyftctl.model import event_json
from lyftctl.model.fields import same


@given(
    st.from_regex(r"-?(0|[1-9][0-9]{0,24})\.[0-9]{1,24}([eE](-[0-9]{1,3}|\+?[0-9]{1,2}))?", fullmatch=True)
)
def test_any_decimal_is_written_with_the_value_that_it_was_read_with(text):
    number = event_json.decode(text)
    assert number == float(text)
    assert Decimal(event_json.encode(number).decode()) == Decimal(text)


@pytest.mark.parametrize("text", ["0.0", "-0.0", "1e3", "2.50000000000000000000", "0.30000000000000004"])
def test_a_decimal_that_a_double_holds_is_a_plain_float(text):
    assert type(event_json.decode(text)) is float


def test_a_decimal_past_the_range_of_a_double_is_refused_with_its_place():
    with pytest.raises(msgspec.DecodeError, match=r"Number out of range - at `\$\[\.\.\.\]`"):
        event_json.decoder(dict)('{"a":1e999}')


def test_two_decimals_with_one_double_are_not_the_same():
    assert not same(*event_json.decode("[1700000000.123456788,1700000000.123456789]"))
