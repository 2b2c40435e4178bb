"""The options that name an S3 bucket, wherever one is used."""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from lyftctl.model import secrets
from lyftctl.sdk.buckets.client import endpoint_of
from lyftctl.sdk.component import OptionPath
from lyftctl.sdk.description import Description, Place
from lyftctl.sdk.net import urls
from lyftctl.sdk.net.options import Url
from lyftctl.sdk.net.tls_options import ClientTls, require_https
from lyftctl.sdk.options import Options, SecretReference, SecretText, fixed_text, in_words


def _folder(text: str) -> str:
    parts = fixed_text(text).strip("/").split("/")
    if not text.isprintable() or any(part in ("", ".", "..") for part in parts):
        raise ValueError("expected a folder in the bucket, such as logs/archive")
    return "/".join(parts)


def _named_host(url: str) -> str:
    if urls.is_secret(url):
        raise ValueError("write the URL out, so that plan can check its host; its password may be a secret")
    return url


KeyFolder = Annotated[str, AfterValidator(_folder)]
BucketName = Annotated[
    str,
    Field(pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$"),
    in_words(
        "expected 3 to 63 lower-case letters, digits, dots or hyphens, with a letter or digit at each end"
    ),
]
Region = Annotated[str, Field(pattern=r"^[a-z0-9-]+$"), in_words("expected a region such as eu-west-1")]


class BucketOptions(Options):
    bucket_name: BucketName
    """The bucket, which must exist."""
    region: Region = "us-east-1"
    """Its region."""
    endpoint: Annotated[Url, AfterValidator(fixed_text)] | None = None
    """The server's URL, if it is not Amazon's. No redirect is followed."""
    proxy: Annotated[Url, AfterValidator(_named_host)] | None = None
    """The URL of an HTTP proxy to go through. `HTTPS_PROXY` and its like are ignored."""
    access_key: SecretText = Field(min_length=1)
    """The key's id."""
    secret_key: SecretReference
    """The key, as `${secret|scope/name}`."""
    session_token: SecretReference | None = None
    """For a temporary key, as `${secret|scope/name}`."""
    tls: ClientTls | None = None
    """For a server with a private authority, or one that requires a client certificate."""

    @model_validator(mode="after")
    def _has_tls_only_with_https(self) -> Self:
        if self.endpoint:
            require_https(self.tls, self.endpoint)
        return self

    def bucket_options(self) -> dict[str, Any]:
        """These options as `Bucket` takes them."""
        own = set(BucketOptions.model_fields)
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True, include=own)

    def described(self, verb: str, address: str) -> Description:
        """What `describe` returns for a component that uses this address in the bucket."""
        through = [" through ", Place(self.proxy)] if self.proxy else []
        return Description([f"{verb} ", Place(address), *through])

    def secret_uses(self) -> Iterable[tuple[str, str | None]]:
        return ((name, None) for name in secrets.references(self.bucket_options()))

    def endpoints(self) -> Iterable[tuple[OptionPath, str]]:
        yield ("endpoint",), endpoint_of(self.bucket_options())
        if self.proxy:
            yield ("proxy",), self.proxy
