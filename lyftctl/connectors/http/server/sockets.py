"""The address that a job listens on, and its certificate."""

import errno
import socket
import ssl
import time
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from lyftctl.model.errors import JobBlocked, JobFailed, describe

BACKLOG = 4096
BIND_SECONDS = 2


def split(address: str) -> tuple[IPv4Address | IPv6Address, int]:
    """The IP address and the port. Names are not looked up, so that validate can tell what is loopback."""
    host, _, port = address.rpartition(":")
    with suppress(ValueError):
        ip = ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
        if 0 < int(port) < 65536 and (ip.version == 6) == host.startswith("["):
            return ip, int(port)
    raise ValueError("expected an IP address and a port, such as 127.0.0.1:8080 or [::1]:8080")


def canonical(address: str) -> str:
    ip, port = split(address)
    return f"[{ip}]:{port}" if ip.version == 6 else f"{ip}:{port}"


def _bind(address: str) -> socket.socket:
    ip, port = split(address)
    family = socket.AF_INET6 if ip.version == 6 else socket.AF_INET
    return socket.create_server((str(ip), port), family=family, backlog=BACKLOG)


def _cannot_listen(address: str, error: OSError) -> str:
    return f"cannot listen on {address}: {describe(error).partition(' (while')[0]}"


def listen(address: str) -> socket.socket:
    """Opens the listening socket. A port that stays in use fails the job, or apply would wait for ever."""
    deadline = time.monotonic() + BIND_SECONDS
    while True:
        try:
            return _bind(address)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:  # such as an interface that is not up yet
                raise JobBlocked(_cannot_listen(address, error)) from None
            if time.monotonic() > deadline:
                raise JobFailed(_cannot_listen(address, error)) from None
        time.sleep(0.05)


def obstacle(address: str, run_id: str) -> str | None:
    """Why this run could not listen there, once its own jobs had stopped."""
    cause = None
    for _ in range(2):  # its own job may let go between the two looks
        try:
            _bind(address).close()
            return None
        except OSError as error:
            if error.errno == errno.EADDRINUSE and _run_listens(run_id, split(address)[1]):
                return None
            cause = _cannot_listen(address, error)
    return cause


def _run_listens(run_id: str, port: int) -> bool:
    import psutil

    for process in psutil.process_iter(["cmdline"]):
        if any(word.endswith(f"={run_id}") for word in process.info["cmdline"] or ()):
            with suppress(psutil.Error):
                held = process.net_connections("tcp")
                if any(it.status == psutil.CONN_LISTEN and it.laddr[1:] == (port,) for it in held):
                    return True
    return False


class Certificate:
    """A certificate that is read again when its files change, so that a renewal needs no restart."""

    def __init__(self, cert: Path, key: Path) -> None:
        self._cert, self._key = cert, key
        try:
            self._load()
        except ssl.SSLError:
            raise JobBlocked(f"{cert} and {key} are not a certificate and its unencrypted PEM key") from None
        except OSError as error:
            raise JobBlocked(f"cannot read the certificate or its key: {describe(error)}") from None

    def context(self) -> ssl.SSLContext:
        with suppress(OSError):  # half way through a renewal, the old pair still serves
            if self._changed_at() != self._loaded:
                self._load()
        return self._context

    def _changed_at(self) -> tuple[int, int]:
        return self._cert.stat().st_ctime_ns, self._key.stat().st_ctime_ns

    def _load(self) -> None:
        changed_at, context = self._changed_at(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self._cert, self._key, password="")  # or OpenSSL would prompt for one
        self._context, self._loaded = context, changed_at
