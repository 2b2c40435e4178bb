from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lyftctl.model import secrets
from lyftctl.model.manifest import Owned
from lyftctl.sdk.component import Batching, OptionPath, Output, Preflight, Sender, StepContext
from lyftctl.sdk.net import urls
from lyftctl.sdk.net.options import Backoff, Headers, Url
from lyftctl.sdk.net.tls_options import ClientTls, require_https
from lyftctl.sdk.options import Duration, FieldName, Options, Positive, Size, Whole, duration
from lyftctl.sdk.site import Site

ID = "{id}"


def _names_one_object(url: str) -> str:
    if ID not in url or ID in urls.host_and_port(url):
        raise ValueError(f"expected `{ID}` in the URL's path or query, where an object's id goes")
    return url


class Listing(Options):
    url: Url
    """Answers a GET with this run's objects. Put `{{ run_id }}` in it."""
    items: FieldName | None = None
    """The reply's field that holds the list. By default the reply is the list."""
    next: FieldName | None = None
    """The reply's field that leads to the next page. By default a `Link: rel="next"` header does."""
    cursor: str | None = None
    """The query parameter that takes the value of `next`. Without it, `next` is a URL."""

    @model_validator(mode="after")
    def _cursor_needs_next(self) -> Self:
        if self.cursor and not self.next:
            raise ValueError("`cursor` needs `next`, the field that holds its value")
        return self


class Deletion(Options):
    url: Annotated[Url, AfterValidator(_names_one_object)]
    """Answers a DELETE of one object. `{id}` stands for its id, percent-encoded."""


class Evidence(Options):
    list: Listing
    """How to list this run's objects. One whose `run-field` names another run is never touched."""
    delete: Deletion
    """How to delete one."""
    id_field: FieldName = "id"
    """The field of a listed object that holds the destination's id for it."""
    event_field: FieldName | None = None
    """The field of a listed object that holds the event. By default the object is the event."""
    headers: Headers | None = None
    """For these requests. By default the output's own, if they go to the same host and port."""
    tls: ClientTls | None = None
    """For these requests. By default the output's own, if they go to the same host and port."""

    @model_validator(mode="after")
    def _tls_needs_https(self) -> Self:
        require_https(self.tls, self.list.url)
        require_https(self.tls, self.delete.url)
        return self


class BatchLimits(Options):
    max_events: Positive = 500
    """The most events in one request."""
    max_bytes: Size = 1 << 20
    """The most bytes of events in one request. A larger event goes alone."""


class HttpPost(Output):
    """Posts events in batches, in order, at least once.

    A batch is committed before it is sent, so a repeat has the same events and `Idempotency-Key`.
    If the destination answers with a status in `reject-on-status`, the batch is halved until the events
    that it rejects stand alone, and those go to `errors`. On any other failure the job holds its events,
    tries again, and says why in `status`. No redirect is followed.

    A refused connection, a redirect, 401, 429 and 503 are never put down to an event. Any other failure,
    such as 403, 500, a reset or a timeout, may be. An event goes to `errors` if it keeps failing alone
    while another request is accepted between its failures. That request holds a later event, which is sent
    again in its place if it overtook one that was not to blame. If no later event will do, it repeats the
    latest one accepted, under a new key. If none was accepted since the job started, the event waits.

    A 2xx proves little. With `evidence`, `verify` queries the destination, `destroy` deletes this run's
    objects, and `audit` lists them again. Without it, verify cannot query the destination, and audit lists
    it as kept. A listing is refused if it shows that it is not whole: by a total that it falls short of,
    a flag such as `has_more`, or a cursor that `next` does not name. So is one that shows this run's objects
    in a place that `items` and `run-field` do not name.
    """

    example = """
    http-post:
      url: https://evidence.example/v1/events
      headers: {Authorization: "Bearer ${secret|evidence/token}"}
      run-field: run
      evidence:
        list:
          url: https://evidence.example/v1/events?run={{ run_id }}
          items: items
          next: next
          cursor: after
        delete: {url: "https://evidence.example/v1/events/{id}"}
    """

    url: Url
    """Where to post."""
    headers: Headers = {}
    """Sent with each request. A credential must be a secret."""
    tls: ClientTls | None = None
    """For a private authority, or mutual TLS. The server's certificate is always checked."""
    format: Literal["json-lines", "array"] = "json-lines"
    """How a batch is written."""
    batch: BatchLimits = BatchLimits()
    """How large a batch may be. None waits to fill up."""
    run_field: FieldName | None = None
    """Set this field of each event to the deployment's `run_id`."""
    timeout: Duration = duration("30s")
    """For a whole request and its reply."""
    backoff: Backoff = Backoff()
    """How long to wait before trying again."""
    reject_on_status: list[Annotated[Whole, Field(ge=400, le=599)]] = [400, 413, 422]
    """The statuses that blame the events at once, even if no other request is accepted. With 403 here,
    a wrong credential sends every event to `errors`."""
    evidence: Evidence | None = None
    """How to list and delete what this run has sent. It needs `run-field`."""

    @model_validator(mode="after")
    def _evidence_needs_a_run_field(self) -> Self:
        if self.evidence and not self.run_field:
            raise ValueError("`evidence` needs `run-field`, to tell this run's objects from others")
        return self

    @model_validator(mode="after")
    def _tls_needs_https(self) -> Self:
        require_https(self.tls, self.url)
        return self

    def has_side_effects(self) -> bool:
        return True

    def secret_uses(self) -> Iterable[tuple[str, str | None]]:
        return ((name, None) for name in secrets.references(self.model_dump()))

    def endpoints(self) -> Iterable[tuple[OptionPath, str]]:
        yield ("url",), self.url
        if self.evidence:
            yield ("evidence", "list", "url"), self.evidence.list.url
            yield ("evidence", "delete", "url"), self.evidence.delete.url

    def preflight(self, site: Site) -> Preflight:
        unproven = (
            "the destination is unproven: without `evidence`, verify cannot query it, nor destroy clean it"
        )
        found = Preflight(self.tls.problems() if self.tls else [], [] if self.evidence else [unproven])
        if self.evidence and self.evidence.tls:
            found.problems += (f"in `evidence`, {problem}" for problem in self.evidence.tls.problems())
        return found

    def owns(self, step: str) -> Iterable[Owned]:
        if self.evidence:
            options = self.model_dump(mode="json", by_alias=True, exclude_defaults=True)
            yield Owned("objects", self.evidence.list.url, step, options={"output": options})

    def batching(self) -> Batching:
        return Batching(self.batch.max_events, self.batch.max_bytes)

    def sender(self, context: StepContext) -> Sender:
        from lyftctl.connectors.http.post.sender import Poster  # httpx is slow to import

        return Poster(self, context).send
