"""URLs that may hold secret references, and the egress rule."""

import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, urlsplit

from lyftctl.model import secrets

Egress = Sequence[str] | None
"""The exact `host:port` pairs that may be reached. None allows any."""
TLS_NEEDS_HTTPS = "`tls` needs a URL that starts with https://"


def is_secret(url: str) -> bool:
    """The whole URL is one secret, as a webhook's often is, so its host is known only at use."""
    return bool(secrets.REFERENCE.fullmatch(url))


def without_secrets(url: str) -> str:
    """A URL of the same shape that can be parsed."""
    return secrets.REFERENCE.sub("SECRET", url)


def without_query(url: str) -> str:
    """Where it leads, without the login and the query, which may hold a user's values."""
    return re.sub(r"(?<=://)[^/?#]*@|[?#].*", "", url, count=2)


def fill(url: str) -> str:
    if is_secret(url):
        return secrets.fill(url)
    return secrets.REFERENCE.sub(lambda match: quote(secrets.fetch(match[1]), safe=""), url)


def fault(url: str) -> str | None:
    """Why no request could go to it. The answer quotes no part of the URL, which may be a secret."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "the URL's host is not valid; only an IPv6 address goes in [ and ]"
    if parts.scheme not in ("http", "https"):
        return "expected a URL that starts with http:// or https://"
    if not parts.hostname:
        return "the URL names no host"
    with suppress(ValueError):
        if parts.port != 0:
            return None
    return "the URL's port must be a number from 1 to 65535"


def host_and_port(url: str) -> str:
    parts = urlsplit(without_secrets(url))
    host = parts.hostname or ""
    return f"{f'[{host}]' if ':' in host else host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def refusal(address: str, egress: Egress) -> str | None:
    if egress is None or address in egress:
        return None
    return f"{address} is not in the `egress` list of lyftctl.yaml"
