"""The `http` block of a call. Apart from its runner, so that a plan does not import httpx."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from lyftctl.engine.calls.runner import Runner
from lyftctl.engine.components.base import StepContext
from lyftctl.engine.components.options import Options, Whole
from lyftctl.engine.components.web import Headers, Url
from lyftctl.model import secrets

Status = Annotated[Whole, Field(ge=200, le=599)]
Method = Annotated[
    Literal["post", "put", "patch", "get", "delete"],
    BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value),
]


class HttpOptions(Options):
    """The service to call. No redirect is followed, and no proxy is used."""

    url: Url
    """Fixed at plan. It may hold `${secret|scope/name}`, or be one, but holds nothing from an event."""
    method: Method = "post"
    """The event is the body, whatever the method."""
    headers: Headers = {}
    """They may hold `${secret|scope/name}`, and one that carries a credential must."""
    expected_status: Annotated[list[Status], Field(min_length=1)] | None = None
    """The statuses that mean success. By default, any 2xx."""
    retry_on_status: list[Status] | None = None
    """The statuses that are tried again. By default, 408 and any 5xx. 401 and 403 always are. Listed
    here, they count against an event even when no other call shows that the credential is good."""
    redact_headers: dict[str, bool] = {}
    """Headers whose values are masked in replies, errors and logs. Secrets are, even if not listed."""

    def runner(self, context: StepContext, timeout: float, max_bytes: int) -> Runner:
        from lyftctl.engine.calls.http_runner import HttpRunner

        return HttpRunner(self, context.egress, timeout, max_bytes)

    def secret_uses(self) -> Iterable[tuple[str, str | None]]:
        return [(name, None) for name in secrets.references([self.url, self.headers])]
