"""The functions that expressions and scripts may call, in any language. They take and give JSON data."""

import hashlib
import ipaddress
import math
import time
from collections.abc import Callable
from decimal import MAX_PREC, ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import Any
from uuid import uuid4

from lyftctl.model.errors import EventError

MAX_DIGITS = 300
ROUNDING = Context(prec=MAX_PREC, rounding=ROUND_HALF_UP)

_network = lru_cache(maxsize=1024)(ipaddress.ip_network)


def round_(number: Any, digits: Any = 0) -> int | float:
    """The nearest integer, or the nearest number with so many decimals. Halves go away from zero."""
    if type(number) is not int and not (type(number) is float and math.isfinite(number)):
        raise ValueError("expected a finite number")
    if type(digits) is not int or abs(digits) > MAX_DIGITS:
        raise ValueError(f"expected a whole number of digits, at most {MAX_DIGITS}")
    rounded = ROUNDING.quantize(Decimal(repr(number)), Decimal(1).scaleb(-digits))
    return float(rounded) if digits > 0 and type(number) is float else int(rounded)


def sec_s() -> int:
    """Seconds since 1970."""
    return time.time_ns() // 10**9


def sec_ms() -> int:
    """Milliseconds since 1970."""
    return time.time_ns() // 10**6


def cond(test: Any, then: Any, otherwise: Any = None) -> Any:
    """The second argument, or the third if the first is null or false."""
    return otherwise if test is None or test is False else then


def cidr(address: Any, network: Any) -> bool:
    """Whether an IPv4 or IPv6 address is in a network such as `10.0.0.0/8`. False for a missing one."""
    if address is None:
        return False
    if type(address) is not str or type(network) is not str:
        raise ValueError("expected an address and a network, as text")
    parsed, within = ipaddress.ip_address(address), _network(network, strict=False)
    # A dual-stack server logs its IPv4 clients as ::ffff:a.b.c.d.
    mapped = getattr(parsed, "ipv4_mapped", None)
    return parsed in within or (mapped is not None and mapped in within)


def uuid() -> str:
    """A random UUID."""
    return str(uuid4())


def _digest(algorithm: str) -> Callable[[Any], str]:
    def digest(text: Any) -> str:
        """The hash of a text or a number, in hexadecimal."""
        if type(text) not in (str, int, float):
            raise ValueError("expected a text or a number")
        return hashlib.new(algorithm, str(text).encode(), usedforsecurity=False).hexdigest()

    return digest


HELPERS: dict[str, Callable[..., Any]] = {
    "round": round_,
    "sec_s": sec_s,
    "sec_ms": sec_ms,
    "cond": cond,
    "cidr": cidr,
    "uuid": uuid,
    **{algorithm: _digest(algorithm) for algorithm in ("md5", "sha1", "sha256", "sha512")},
}


def call(name: str, *arguments: Any) -> Any:
    """Bad arguments raise EventError."""
    try:
        return HELPERS[name](*arguments)
    except TypeError:
        raise EventError(f"{name}(): wrong number of arguments") from None
    except ValueError as error:
        raise EventError(f"{name}(): {error}") from None
