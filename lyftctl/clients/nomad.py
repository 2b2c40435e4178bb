"""The few calls that lyftctl makes of Nomad's HTTP API."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from lyftctl.model import secrets
from lyftctl.model.errors import LyftError

if TYPE_CHECKING:
    import httpx

PAGE = 200
Json = dict[str, Any]


@cache
def _client() -> "httpx.Client":
    import ssl

    import httpx  # slow to import

    return httpx.Client(verify=ssl.create_default_context(), trust_env=False, timeout=15)


def _is_nomads(text: str) -> bool:
    """Only Nomad's own 404, a plain phrase, says that a thing is absent. A proxy's says that Nomad is."""
    return bool(text.strip()) and not any(it in text for it in ("<", "{", "page not found", "backend - 404"))


class Nomad:
    """Any failure raises LyftError, so that one is never taken for "not there"."""

    def __init__(self, address: str, namespace: str, token: str | None) -> None:
        self.address, self._namespace, self._token = address.rstrip("/"), namespace, token

    def get(self, path: str, **query: Any) -> Any:
        """None if there is no such thing."""
        response = self._request("GET", path, query)
        return None if response.status_code == 404 else self._parsed(response)

    def listing(self, path: str, **query: Any) -> Iterator[Json]:
        """To the end of the last page."""
        page = {"per_page": PAGE}
        while True:
            response = self._request("GET", path, query | page, may_be_absent=False)
            yield from self._parsed(response) or ()
            if not (token := response.headers.get("X-Nomad-NextToken")):
                return
            page["next_token"] = token

    def put(self, path: str, body: Json) -> None:
        self._request("PUT", path, {}, body, may_be_absent=False)

    def delete(self, path: str, **query: Any) -> None:
        self._request("DELETE", path, query)

    def read_file(self, allocation: str, path: str) -> bytes | None:
        """From the allocation's folder on its node. None if that file, or the folder, is not there."""
        response = self._request(
            "GET", f"client/fs/cat/{allocation}", {"path": path}, tolerate="no such file"
        )
        return response.content if response.is_success else None

    def _request(
        self,
        method: str,
        path: str,
        query: Json,
        body: Json | None = None,
        may_be_absent: bool = True,
        tolerate: str | None = None,
    ) -> "httpx.Response":
        import httpx

        headers = {"X-Nomad-Token": secrets.fill(self._token)} if self._token else {}
        url, query = f"{self.address}/v1/{path}", query | {"namespace": self._namespace}
        try:
            response = _client().request(method, url, params=query, json=body, headers=headers)
        except httpx.HTTPError as error:
            cause = secrets.scrub(str(error)) or type(error).__name__
            raise LyftError(f"Nomad at {self.address} cannot be reached: {cause}") from None
        absent = may_be_absent and response.status_code == 404 and _is_nomads(response.text)
        if response.is_success or absent or (tolerate and tolerate in response.text):
            return response
        said = secrets.scrub(" ".join(response.text.split()))[:300]
        raise LyftError(f"Nomad at {self.address} answered {response.status_code} to {method} {path}: {said}")

    def _parsed(self, response: "httpx.Response") -> Any:
        try:
            return response.json()
        except ValueError:
            raise LyftError(f"what answers at {self.address} is not Nomad") from None
