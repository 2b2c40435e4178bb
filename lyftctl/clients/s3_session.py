"""botocore, held to the server and the keys that it is given. It is slow to import, so do that on use."""

import base64
import hashlib
import os
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from botocore import exceptions, handlers
from botocore.config import Config
from botocore.parsers import ResponseParserError
from botocore.session import Session
from urllib3.exceptions import HTTPError

_CREATING = threading.Lock()  # a client can be shared between threads, but a session cannot


class Failure(Exception):
    """A request failed. `status` and `code` are the server's, if it answered."""

    def __init__(self, cause: str, status: int = 0, code: str = "") -> None:
        super().__init__(cause)
        self.status, self.code = status, code


@contextmanager
def client(endpoint: str, region: str, proxy: str | None, keys: tuple[str, str, str | None]) -> Iterator[Any]:
    """Whatever goes wrong with it raises Failure. `keys` are the id, the key and the session token."""
    try:
        with _CREATING:
            opened = _client(os.getpid(), endpoint, region, proxy, keys)
        yield opened
    except exceptions.ClientError as error:
        status, told = error.response["ResponseMetadata"]["HTTPStatusCode"], error.response.get("Error", {})
        code, message = told.get("Code") or str(status), told.get("Message")
        raise Failure(f"it answered {code}" + (f": {message}" if message else ""), status, code) from None
    except (exceptions.BotoCoreError, ResponseParserError, HTTPError, OSError) as error:
        raise Failure(str(error)) from None


@lru_cache(maxsize=32)
def _client(
    pid: int, endpoint: str, region: str, proxy: str | None, keys: tuple[str, str, str | None]
) -> Any:
    """Cached by `pid` too, since a child process must not use its parent's connections."""
    config = Config(
        proxies=dict.fromkeys(["http", "https"], proxy) if proxy else {},  # None would mean the environment's
        s3={"addressing_style": "path"},  # the other style puts the bucket in the host's name
        max_pool_connections=32,  # an input downloads several objects at once, while outputs upload
        connect_timeout=5,
        read_timeout=30,
        retries={"mode": "standard", "total_max_attempts": 3},
        # Many servers other than Amazon's refuse the checksums that are optional.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return _session().create_client(
        "s3",
        endpoint_url=endpoint,
        region_name=region,
        aws_access_key_id=keys[0],
        aws_secret_access_key=keys[1],
        aws_session_token=keys[2],
        verify=ssl.get_default_verify_paths().cafile or True,  # the system's authorities, not only certifi's
        config=config,
    )


@cache
def _session() -> Any:
    """No setting comes from a variable or a file. Each has its default."""
    settings = {name: (None, None, it[2], it[3]) for name, it in Session.SESSION_VARIABLES.items()}
    settings |= dict.fromkeys(["config_file", "credentials_file"], (None, None, os.devnull, None))
    session = Session(settings)
    session.unregister("before-call.s3", handlers.add_expect_header)  # it costs each upload a round trip
    session.register("before-call.s3.DeleteObjects", _add_md5)
    session.get_component("event_emitter").register_first("needs-retry.s3", _refuse_redirect)
    # No time is ever used, and parsing them would take most of a listing's time.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    return session


def _add_md5(params: dict[str, Any], **_: object) -> None:
    """Servers that predate Amazon's newer checksums insist on this one."""
    digest = hashlib.md5(params["body"], usedforsecurity=False).digest()
    params["headers"]["Content-MD5"] = base64.b64encode(digest).decode()


def _refuse_redirect(response: Any, **_: object) -> None:
    status = response[0].status_code if response else 0
    if status in (301, 302, 303, 307, 308):
        region = response[0].headers.get("x-amz-bucket-region")
        advice = f"the bucket's `region` is {region}" if region else "check `endpoint` and `region`"
        raise Failure(f"it answered {status}, and redirects are not followed; {advice}", status)
