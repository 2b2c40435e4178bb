"""The `tls` block that every HTTP client takes."""

import os
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from lyftctl.model import secrets
from lyftctl.model.errors import JobBlocked
from lyftctl.sdk.net import urls
from lyftctl.sdk.options import PATH_MARK, Options, in_words


def _secret_or_absolute_path(value: str) -> str:
    if secrets.REFERENCE.fullmatch(value):
        return value
    if "-----BEGIN" in value:
        raise ValueError("PEM text cannot be written here; write `${secret|scope/name}` or a file's path")
    if not os.path.isabs(value) or "${" in value or not value.isprintable():
        raise ValueError(
            "expected `${secret|scope/name}` or an absolute path, "
            "since destroy and audit must find it without the workflow's folder"
        )
    return value


Pem = Annotated[str, AfterValidator(_secret_or_absolute_path), PATH_MARK]
HostName = Annotated[
    str,
    Field(pattern=r"^([A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63})*|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:]*)$"),
    in_words("expected a host's name such as api.internal, with no scheme or port"),
]


class ClientTls(Options):
    """How to check an https server, and prove who is calling. The check cannot be turned off."""

    ca: Pem | None = None
    """The authorities to trust, in place of the system's. Like `cert` and `key`, it is PEM text in a
    `${secret|scope/name}`, or in a file at an absolute path on each machine that connects. None of the
    three becomes part of a plan, and a renewed one is used from the next request on."""
    cert: Pem | None = None
    """The client's certificate and its chain, for mutual TLS."""
    key: Pem | None = None
    """Its unencrypted key."""
    server_name: HostName | None = None
    """The name that the server's certificate must be for. By default, the URL's host."""

    @model_validator(mode="after")
    def _has_a_whole_pair(self) -> Self:
        if (self.cert is None) != (self.key is None):
            raise ValueError("give both `cert` and `key`, or neither")
        return self

    def stored(self) -> dict[str, str]:
        """The block as a manifest stores it, which is what `sdk.net.tls.context` takes."""
        return self.model_dump(by_alias=True, exclude_none=True)

    def problems(self) -> list[str]:
        """What plan should refuse. A secret that is not set is left to the check of all secrets."""
        from lyftctl.sdk.net import tls  # ssl is slow to import

        try:
            if all(map(secrets.resolves, secrets.references(self.stored()))):
                tls.context(self.stored())
        except JobBlocked as error:
            return [str(error)]
        return []


def require_https(tls: ClientTls | None, url: str) -> None:
    """For a validator. Beside a plain URL, the block would promise a protection that is not there."""
    if tls and not urls.is_secret(url) and not url.lower().startswith("https:"):
        raise ValueError(urls.TLS_NEEDS_HTTPS)
