"""Lists and deletes one run's objects at an HTTP destination, as its `evidence` block describes."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

import httpx

from lyftctl.clients import http, urls
from lyftctl.engine.components.outputs.http_post import ID, HttpPost
from lyftctl.model import event_json, fields
from lyftctl.model.errors import LyftError
from lyftctl.model.ledger import Event
from lyftctl.model.limits import MIB
from lyftctl.model.manifest import Owned

ATTEMPTS = 3
LONGEST_WAIT = 30
PAGE_BYTES = 64 * MIB


@dataclass(frozen=True)
class Object:
    id: str
    event: Event


class Destination:
    def __init__(self, thing: Owned, run_id: str) -> None:
        self._output, self._run_id = HttpPost.model_validate(thing.options["output"]), run_id
        assert self._output.evidence
        self._evidence = self._output.evidence
        self._runner = asyncio.Runner()
        self._connection = http.Connection(thing.options.get("egress"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._runner.run(self._connection.close())
        self._runner.close()

    def objects(self) -> list[Object]:
        """All pages, and only this run's, whatever the destination makes of the query."""
        evidence, found = self._evidence, {}
        for item in self._items():
            event = fields.getter(evidence.event_field)(item) if evidence.event_field else item
            if not isinstance(event, dict):
                raise LyftError(f"a listed object has no event in `{evidence.event_field}`")
            if fields.getter(str(self._output.run_field))(event) == self._run_id:
                id = fields.getter(evidence.id_field)(item)
                if type(id) not in (str, int) or id in ("", ".", ".."):
                    raise LyftError(f"a listed object has no usable id in `{evidence.id_field}`")
                found[id] = Object(str(id), event)
            elif self._run_id in event_json.encode(item).decode() and not _has(event, self._output.run_field):
                raise LyftError(f"a listed object names this run, but not in `{self._output.run_field}`")
        return list(found.values())

    def delete(self, id: str) -> None:
        written = self._evidence.delete.url
        response = self._request("delete", written, urls.fill(written.replace(ID, quote(id, safe=""))))
        if not response.ok and response.status not in (404, 410):
            raise LyftError(f"the destination {response.summary()}")

    def _items(self) -> Iterator[Event]:
        listing, seen = self._evidence.list, set()
        url: str | None = urls.fill(listing.url)
        while url:
            if url in seen:
                raise LyftError("the listing's pages go round in a circle")
            seen.add(url)
            response = self._request("get", listing.url, url)
            page = _parsed(response)
            items = _field(page, listing.items) if listing.items else page
            if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
                where = f" in `{listing.items}`" if listing.items else "; name its field in `items`"
                raise LyftError(f"the listing holds no list of objects{where}")
            yield from items
            url = self._next_page(httpx.URL(url), page, response)

    def _next_page(self, url: httpx.URL, page: Any, response: http.Response) -> str | None:
        listing = self._evidence.list
        link = httpx.Response(200, headers=response.headers).links.get("next", {}).get("url")
        lead = _field(page, listing.next) if listing.next else link
        if lead is None or lead == "" or lead is False:
            return None
        following = url.copy_set_param(listing.cursor, lead) if listing.cursor else url.join(str(lead))
        if (following.scheme, following.netloc) != (url.scheme, url.netloc):
            raise LyftError("the listing's next page is on another host, which is not given the credentials")
        return str(following)

    def _request(self, method: str, written: str, url: str) -> http.Response:
        output, headers = self._output, self._evidence.headers
        if headers is None:
            same = urls.host_and_port(urls.fill(output.url)) == urls.host_and_port(url)
            headers = output.headers if same else {}
        for failures in range(1, ATTEMPTS + 1):
            _, filled = http.fill(written, headers)
            request = self._connection.request(
                method, url, filled, timeout=output.timeout, max_bytes=PAGE_BYTES
            )
            try:
                response = self._runner.run(request)
            except (http.Unreachable, http.BadReply) as error:
                fault, retry_after = str(error), None
            else:
                if response.status != 429 and response.status < 500:
                    return response
                fault, retry_after = response.summary(), response.retry_after
            if failures < ATTEMPTS:
                time.sleep(min(output.backoff.delay(failures, retry_after), LONGEST_WAIT))
        raise LyftError(f"the destination {fault}")


def _has(event: Event, name: str | None) -> bool:
    return fields.getter(str(name))(event) is not fields.MISSING


def _field(page: Any, name: str) -> Any:
    value = fields.getter(name)(page) if isinstance(page, dict) else None
    return None if value is fields.MISSING else value


def _parsed(response: http.Response) -> Any:
    if not response.ok:
        raise LyftError(f"the destination {response.summary()}")
    try:
        return event_json.decode(response.body)
    except (ValueError, RecursionError):
        raise LyftError("the listing is not JSON") from None
