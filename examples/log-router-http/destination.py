"""A small event store for the example: python destination.py [PORT]. It keeps everything in memory."""

import hmac
import itertools
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

PAGE = 4
TOKEN = os.environ["LYFTCTL_SECRET_EVIDENCE_TOKEN"]
ids, events, seen_keys = itertools.count(1), {}, set()


class Handler(BaseHTTPRequestHandler):
    def parse_request(self):
        if not super().parse_request():
            return False
        allowed = hmac.compare_digest(
            self.headers.get("Authorization", "").encode(), f"Bearer {TOKEN}".encode()
        )
        if not allowed:
            self.answer(401)
        return allowed

    def do_POST(self):
        lines = self.rfile.read(int(self.headers["Content-Length"])).splitlines()
        if self.headers["Idempotency-Key"] not in seen_keys:
            seen_keys.add(self.headers["Idempotency-Key"])
            events.update((next(ids), json.loads(line)) for line in lines)
        self.answer(200)

    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        after = int(query.get("after", 0))
        found = [id for id, event in events.items() if id > after and event.get("run") == query.get("run")]
        items = [{"id": id, "event": events[id]} for id in found[:PAGE]]
        self.answer(200, {"items": items, "next": found[PAGE - 1] if len(found) > PAGE else None})

    def do_DELETE(self):
        self.answer(200 if events.pop(int(self.path.rpartition("/")[2]), None) else 404)

    def answer(self, status, body=None):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body or {}).encode())


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8471), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
