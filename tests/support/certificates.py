"""A private certificate authority, made with the openssl command."""

import ssl
import subprocess


class Authority:
    """Keeps its files in `folder`. `ca` is the path of its own certificate."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.ca, self._key = self._request("ca", "-addext", "keyUsage=keyCertSign")

    def issue(self, name, *alternatives):
        """The paths of a new certificate and its key. An alternative is `DNS:name` or `IP:address`."""
        names = ",".join([f"DNS:{name}", *alternatives])
        extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
        return self._request(name, "-CA", self.ca, "-CAkey", self._key, *extensions)

    def client(self, name="client"):
        """A `tls` block that trusts this authority, with a certificate from it."""
        cert, key = self.issue(name)
        return {"ca": self.ca, "cert": cert, "key": key}

    def server(self, name="server", *alternatives):
        """A server's context, which requires a certificate from this authority."""
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.ca)
        context.load_cert_chain(*self.issue(name, *alternatives))
        context.verify_mode = ssl.CERT_REQUIRED
        return context

    def _request(self, name, *more):
        cert, key = str(self.folder / f"{name}.pem"), str(self.folder / f"{name}.key")
        command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
        arguments = ["-subj", f"/CN={name}", "-out", cert, "-keyout", key, *more]
        subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
        return cert, key
