"""Options that the HTTP components share, with the checks that keep credentials out of a workflow."""

import re
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field

from lyftctl.model import secrets
from lyftctl.sdk.net import urls
from lyftctl.sdk.options import SecretText, in_words

HEADER_NAME = r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$"
CREDENTIAL_HEADER = re.compile(
    "authorization|cookie|token|secret|password|(api|access|auth|subscription)[-_]?key", re.I
)
CREDENTIAL_PARAMETER = re.compile(
    "((access|auth|api|client)[-_]?)?(token|secret|password)|(api|access)[-_]?key", re.I
)
AROUND_SECRETS = re.compile(r"""([A-Za-z-]+ )?(([\w.-]+=)?["']?\0["']?[;,: ]*)+""")
"""A scheme, then secrets, each perhaps with a name: `Bearer S`, `a=S; b=S`."""
USE_A_SECRET = "write `${secret|scope/name}` in its place"


def _checked_url(url: str) -> str:
    if urls.is_secret(url):
        return url
    plain = urls.without_secrets(url)
    if fault := urls.fault(plain):
        raise ValueError(fault)
    if not url.isprintable() or " " in url:
        raise ValueError("expected a URL with no spaces or control characters; write a space as %20")
    parts = urlsplit(plain)
    if "SECRET" in parts.netloc.rpartition("@")[2]:
        raise ValueError("a secret may be the whole URL, but not a part of its host")
    if parts.password not in (None, "SECRET"):
        raise ValueError(f"the URL holds a password; {USE_A_SECRET}")
    for name, value in parse_qsl(parts.query):
        if CREDENTIAL_PARAMETER.fullmatch(name) and value != "SECRET":
            raise ValueError(f"the URL's `{name}` is a credential; {USE_A_SECRET}")
    return url


def _checked_headers(headers: dict[str, str]) -> dict[str, str]:
    if len({name.lower() for name in headers}) < len(headers):
        raise ValueError("a header is named twice")
    for name, value in headers.items():
        if not value.isprintable() or value != value.strip():
            raise ValueError(f"{name} holds a line break, or starts or ends with a space")
        if name.lower() in ("content-length", "transfer-encoding", "idempotency-key"):
            raise ValueError(f"{name} is set by lyftctl")
        if CREDENTIAL_HEADER.search(name) and not AROUND_SECRETS.fullmatch(
            secrets.REFERENCE.sub("\0", value)
        ):
            raise ValueError(f"{name} holds a literal credential; {USE_A_SECRET}")
    return headers


Url = Annotated[SecretText, AfterValidator(_checked_url)]
HeaderName = Annotated[
    str,
    Field(pattern=HEADER_NAME),
    in_words("expected a header's name such as X-Team, with no space or colon"),
]
Headers = Annotated[dict[HeaderName, SecretText], AfterValidator(_checked_headers)]
