import threading
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer

import pytest

from lyftctl.actions.call import docker


class Stalling(BaseHTTPRequestHandler):
    """Gives its version, and falls silent in the middle of any archive."""

    def do_GET(self):
        body = b'{"ApiVersion": "1.44"}'
        stalls = "/archive" in self.path
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body) + stalls, body))
        if stalls:
            self.server.done.wait(60)

    def do_PUT(self):
        self.server.done.wait(60)


@pytest.fixture
def daemon(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("d") / "sock"
    with ThreadingUnixStreamServer(str(path), Stalling) as server:
        server.done = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(docker, "PATIENCE_SECONDS", 0.3)
        yield docker.Daemon(f"unix://{path}")
        server.done.set()
        server.shutdown()


def test_reading_an_archive_from_a_silent_daemon_times_out(daemon):
    with pytest.raises(docker.DaemonUnreachable, match="timed out"):
        daemon.read("box", "/out/result.json", 1000)


def test_writing_an_archive_to_a_silent_daemon_times_out(daemon):
    with pytest.raises(docker.DaemonUnreachable, match="timed out"):
        daemon.write("box", "/in/event.json", b"x" * 4_000_000)
