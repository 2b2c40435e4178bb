"""What a test needs in order to post to an `http-server` input."""

import http.client
import ssl
import subprocess
from contextlib import closing


def post(port, body, headers=(), method="POST", path="/", tls=None):
    kind, options = (
        (http.client.HTTPSConnection, {"context": tls}) if tls else (http.client.HTTPConnection, {})
    )
    with closing(kind("127.0.0.1", port, timeout=60, **options)) as connection:
        connection.request(method, path, body, dict(headers))
        answer = connection.getresponse()
        answer.text = answer.read().decode()
        return answer


def certify(folder):
    """Writes cert.pem and key.pem, and returns a context that trusts them."""
    command = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    arguments = [*command.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    return ssl.create_default_context(cafile=folder / "cert.pem")
