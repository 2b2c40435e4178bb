"""One call as one HTTP request, and what its status means."""

import re

from lyftctl.actions.call.http_options import HttpOptions
from lyftctl.model import secrets
from lyftctl.model.errors import EventError
from lyftctl.model.ledger import Event
from lyftctl.sdk.delivery.attempts import Refused, Retryable, Unavailable
from lyftctl.sdk.net import http, urls

TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
TRACESTATE = re.compile(r"[!-~]([ -~]{0,510}[!-~])?")
RETRIED_BY_DEFAULT = frozenset([408, *range(500, 600)])
UNAVAILABLE = (408, 502, 503, 504)
UNAUTHORIZED = (401, 403)
TOO_MANY_REQUESTS = 429


class HttpRunner:
    def __init__(self, options: HttpOptions, egress: urls.Egress, timeout: float, max_bytes: int) -> None:
        self._options, self._timeout, self._max_bytes = options, timeout, max_bytes
        self._connection = http.Connection(egress)
        self._tls = options.tls.stored() if options.tls else None
        self._name = "the service" if urls.is_secret(options.url) else urls.host_and_port(options.url)
        self._expected = options.expected_status or range(200, 300)
        self._retried = RETRIED_BY_DEFAULT if options.retry_on_status is None else options.retry_on_status
        self._headers = {name.lower(): value for name, value in options.headers.items()}
        redacted = {name.lower() for name, on in options.redact_headers.items() if on}
        self._redacted = [name for name in redacted if self._headers.get(name)]

    async def call(self, body: bytes, key: str, event: Event) -> bytes:
        url, given = http.fill(self._options.url, self._headers)
        for name in self._redacted:
            secrets.remember(given[name])
        headers = {"content-type": "application/json", "accept": "application/json", "idempotency-key": key}
        headers |= _trace_context(event) | given
        try:
            response = await self._connection.request(
                self._options.method,
                url,
                headers,
                body,
                timeout=self._timeout,
                max_bytes=self._max_bytes,
                tls=self._tls,
            )
        except http.NotConnected as error:
            raise Refused(f"{self._name} {error}") from None
        except http.Unreachable as error:
            raise Unavailable(f"{self._name} {error}") from None
        except http.BadReply as error:  # an outage's error page may be over the limit too
            raise self._failure(error.status, f"answered {error.status} and {error}", None) from None
        if response.status not in self._expected:
            raise self._failure(response.status, response.summary(), response.retry_after)
        return response.body

    def _failure(self, status: int, what: str, retry_after: float | None) -> Exception:
        message = f"{self._name} {what}"
        if status in self._expected:
            return EventError(message)
        if status == TOO_MANY_REQUESTS:
            return Refused(message, retry_after)
        if status in self._retried:
            return (Unavailable if status in UNAVAILABLE else Retryable)(message, retry_after)
        # Mostly the credential, but a firewall or a permission can pick on one event.
        if status in UNAUTHORIZED:
            return Unavailable(message, retry_after)
        return EventError(message)


def _trace_context(event: Event) -> dict[str, str]:
    """The event's trace headers. Only well-formed ones are sent, since an event may hold anything."""
    headers = {}
    for name, form in (("traceparent", TRACEPARENT), ("tracestate", TRACESTATE)):
        value = event.get(name)
        if not (isinstance(value, str) and form.fullmatch(value)):
            break
        headers[name] = value
    return headers
