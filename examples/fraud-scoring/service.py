"""A small scoring service that takes exactly the fields it knows. It needs only the standard library.

export LYFTCTL_SECRET_SCORING_API_TOKEN=any-text
python3 service.py [PORT]
"""

import hmac
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FIELDS = {"id": str, "amount_cents": int, "card_country": str, "ship_country": str, "account_age_days": int}
LARGEST_REQUEST = 4096


def fault(payment):
    """Unknown fields are refused too, so that a change upstream shows at once."""
    if not isinstance(payment, dict):
        return "expected a JSON object"
    if unknown := sorted(payment.keys() - FIELDS.keys()):
        return f"unknown fields: {', '.join(unknown)}"
    if wrong := [name for name, kind in FIELDS.items() if type(payment.get(name)) is not kind]:
        return f"missing or of the wrong type: {', '.join(wrong)}"
    return None


def score(payment):
    signs = {
        "large amount": (payment["amount_cents"] >= 50_000, 40),
        "ships abroad": (payment["card_country"] != payment["ship_country"], 30),
        "new account": (payment["account_age_days"] < 7, 30),
    }
    found = {name: points for name, (holds, points) in signs.items() if holds}
    return {**payment, "score": sum(found.values()), "reasons": list(found)}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, reply = self.answer()
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self):
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > LARGEST_REQUEST:
            return 413, {"error": f"expected a body of at most {LARGEST_REQUEST} bytes"}
        body = self.rfile.read(int(length))
        if not hmac.compare_digest(self.headers.get("Authorization", "").encode(), self.server.credential):
            return 401, {"error": "wrong token"}
        if self.path != "/v1/score":
            return 404, {"error": "no such path"}
        try:
            payment = json.loads(body)
        except (ValueError, RecursionError):
            payment = None
        return (422, {"error": error}) if (error := fault(payment)) else (200, score(payment))


if __name__ == "__main__":
    token = os.environ.get("LYFTCTL_SECRET_SCORING_API_TOKEN")
    if not token:
        sys.exit("Set LYFTCTL_SECRET_SCORING_API_TOKEN, for this service and for lyftctl.")
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8731), Handler)
    server.credential = f"Bearer {token}".encode()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
