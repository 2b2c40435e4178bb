"""The `call` action."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lyftctl.actions.call import keys, remnants, replies
from lyftctl.actions.call.container_options import NETWORK_UNDER_EGRESS, ContainerOptions
from lyftctl.actions.call.http_options import HttpOptions
from lyftctl.actions.call.reporter import Reporter
from lyftctl.actions.call.retry_options import CircuitBreaker, Concurrency, Retry
from lyftctl.actions.call.runner import Runner
from lyftctl.model import secrets
from lyftctl.model.limits import MAX_LINE_BYTES, MIB
from lyftctl.model.manifest import Owned
from lyftctl.sdk.action import Action
from lyftctl.sdk.batch import Batch, Outcome, Transform, attempt
from lyftctl.sdk.component import OptionPath, OptionProblem, Preflight, Unsafe
from lyftctl.sdk.description import Description
from lyftctl.sdk.masking import Masker
from lyftctl.sdk.options import Duration, Options, Size, fixed_text
from lyftctl.sdk.progress import Commit
from lyftctl.sdk.site import JobContext, Site
from lyftctl.sdk.step_context import StepContext

DEFAULT_TIMEOUT = 30.0


class ReplyRules(Options):
    """What the reply must be. Any other sends the event to `errors`."""

    payload: replies.Shape | None = None
    """One object, or an array of them. By default, either."""
    max_size_bytes: Annotated[Size, Field(le=MAX_LINE_BYTES)] = 8 * MIB
    """The largest reply, once decompressed. Reading stops there."""


class Call(Action):
    """Sends each event, as JSON, to an HTTP service or a container, and goes on with the reply.

    An object replaces the event, an array of objects gives one event for each, and `[]` drops it. Events
    leave in the order in which they came. A call may be repeated after a crash, with the same
    `Idempotency-Key`. Well-formed `traceparent` and `tracestate` fields are sent as headers too.

    | The service | Result |
    |---|---|
    | refuses the connection, or answers 429 | The circuit opens |
    | times out, hangs up, or gives 401, 403 or a status in `retry-on-status` | The event is tried again |
    | does that to `failure-threshold` events in a row | The circuit opens |
    | sends `Retry-After` with any of these | No call starts until then, or for an hour at most |
    | gives any other unexpected status, or an unusable reply | The event goes to `errors` |

    While the circuit is open the job waits, status says why, and single calls test the service. Secrets
    are read for each call, so a job that is held by a 401 goes on once the secret's file is mended.

    Secrets are masked in errors, logs and replies. In a reply's keys and values, a secret is masked wherever
    it stands as a whole word or a number, and one of 8 characters or more inside longer words too. So `prod`
    is masked in `got prod`, and not in `production`. `status` counts each key or value that was masked.

    An event that runs out of attempts goes to `errors` if the service is answering others. With no others
    to judge by, a timeout, 401, 403, 408, 502, 503 or 504 is taken for an outage until `skip-after`, and any
    other failure for the event's own. So an outage that shows as 500 sends fewer than
    `failure-threshold` events to `errors`, from where they can be replayed.

    `lyftctl test` and `trace` use canned `replies`, and make no call without `--live-calls`.
    """

    example = """\
call:
  http:
    url: https://geo.internal.example/v1/locate
    headers:
      Authorization: Bearer ${secret|geo/token}
  timeout: 5s
  idempotency-key: "{{ event.request_id }}"
  concurrency: {max-in-flight: 20}
  telemetry: {team: edge}
"""

    runner: Literal["http", "container"] | None = None
    """By default, the one whose block is given."""
    http: HttpOptions | None = None
    """Call a service."""
    container: ContainerOptions | None = None
    """Run an image for each event."""
    timeout: Annotated[Duration, Field(gt=0)] | None = None
    """For one attempt, from its start to the reply's last byte. By default 30s, on top of a container's
    own `timeout`."""
    retry: Retry = Retry()
    """How often to try an event."""
    idempotency_key: keys.KeyTemplate | None = None
    """Text with `{{ event.field }}` in it. It is percent-encoded where a header needs that, and hashed if
    over 255 characters. By default the key comes from the event's origin, and outlasts restarts."""
    concurrency: Concurrency = Concurrency()
    """How many calls to make at once."""
    circuit_breaker: CircuitBreaker = CircuitBreaker()
    """When to take failures for an outage."""
    response: ReplyRules = ReplyRules()
    """What to accept."""
    mask_short_secrets: Literal["words", "values"] = "words"
    """`values` is for a secret of under 8 characters that is also an ordinary word. It is then masked only
    in a text value that is just the secret, or where a reply quotes the header that held it."""
    telemetry: dict[str, Annotated[str, AfterValidator(fixed_text)]] = {}
    """Labels for this action's counts in status and its lines in the log."""

    @model_validator(mode="after")
    def _has_one_runner(self) -> Self:
        if (self.http is None) == (self.container is None):
            raise ValueError("give exactly one of `http` and `container`")
        if self.runner and getattr(self, self.runner) is None:
            raise ValueError(f"`runner: {self.runner}` needs the block `{self.runner}`")
        object.__setattr__(self, "runner", None)  # it says nothing more, so spelling it out is no change
        return self

    @classmethod
    def old_defaults(cls, options: Mapping[str, Any], format: int) -> dict[str, Any]:
        sends_secrets = any(secrets.references(options)) or "redact-headers" in options.get("http", {})
        return {"mask-short-secrets": "values"} if format < 2 and sends_secrets else {}

    def describe(self) -> Description:
        return self._target().describe()

    def egress_problems(self) -> Iterator[OptionProblem]:
        if self.container and self.container.has_network():
            yield OptionProblem(("container",), NETWORK_UNDER_EGRESS)

    def confinement_problems(self) -> Iterable[OptionProblem]:
        return self.container.confinement_problems() if self.container else ()

    def unowned_writes(self) -> Iterable[tuple[str, str]]:
        mounts = self.container.mounts if self.container else []
        return [("mount", it.source) for it in mounts if not it.read_only]

    def prepare(self, context: JobContext, commit: Commit) -> None:
        if self.container:
            remnants.note(self.container, context, commit)

    def has_side_effects(self) -> bool:
        return True

    def slots(self) -> int:
        return self.concurrency.max_in_flight

    def secret_uses(self) -> Iterable[tuple[str, str | None]]:
        return self._target().secret_uses()

    def endpoints(self) -> Iterable[tuple[OptionPath, str]]:
        return [(("http", "url"), self.http.url)] if self.http else []

    def preflight(self, site: Site) -> Preflight:
        return self._target().preflight(site)

    def unsafe_on_cluster(self, pinned: bool) -> Unsafe | None:
        reason = "destroy and audit cannot reach the containers of a node"
        return Unsafe(reason, "call a service by `http`, or use a local group") if self.container else None

    def owns(self, step: str) -> Iterable[Owned]:
        return self.container.owns(step) if self.container else ()

    def build(self, context: StepContext) -> Transform:
        from lyftctl.actions.call.retries import Retries, Work  # asyncio is slow to import
        from lyftctl.sdk.delivery.driver import Driver

        origin = keys.by_origin(context)
        key = keys.by_template(self.idempotency_key) if self.idempotency_key else origin
        reporter = Reporter(context, self.telemetry)
        reporter.log("info", f"ready, with at most {self.concurrency.max_in_flight} in flight")
        count_mask = partial(reporter.count, "masked a secret in a reply")
        masker = Masker(count_mask, short_words=self.mask_short_secrets == "words")
        driver = Driver(partial(self._runner, context), self.concurrency.max_in_flight)
        retries = Retries(
            partial(replies.read, payload=self.response.payload, masker=masker),
            self.retry,
            self.concurrency,
            self.circuit_breaker,
            reporter,
        )

        def transform(batch: Batch) -> list[Outcome]:
            works = attempt(lambda index: Work(batch.events[index], key(batch, index)), range(len(batch)))
            retries.begin([it for it in works if isinstance(it, Work)])
            driver.run(retries)
            return [it.outcome if isinstance(it, Work) else it for it in works]

        return transform

    def _target(self) -> HttpOptions | ContainerOptions:
        target = self.http or self.container
        assert target
        return target

    def _runner(self, context: StepContext) -> Runner:
        """Each runner is imported only when it is needed, since its client library is slow to import."""
        max_bytes = self.response.max_size_bytes
        if self.container:
            from lyftctl.actions.call.container_runner import ContainerRunner

            return ContainerRunner(self.container, context, self._timeout(), max_bytes)
        from lyftctl.actions.call.http_runner import HttpRunner

        assert self.http
        return HttpRunner(self.http, context.egress, self._timeout(), max_bytes)

    def _timeout(self) -> float:
        own = self.container.timeout if self.container else None
        return self.timeout or DEFAULT_TIMEOUT + (own or 0)
