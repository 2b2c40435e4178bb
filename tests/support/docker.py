"""A real Docker engine of the tests' own, with a busybox image and no network."""

import gzip
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

import docker
import psutil
import pytest

from tests.support.project import eventually

IMAGE = "lyftctl-test/busybox:1"


class Engine:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="dk", dir="/tmp"))  # a socket's path must be short
        self.address = f"unix://{self.folder}/docker.sock"
        self.api = None
        (self.folder / "daemon.json").write_text(f'{{"deprecated-key-path": "{self.folder}/key.json"}}')
        places = {"data-root": "data", "exec-root": "exec", "pidfile": "pid", "config-file": "daemon.json"}
        flags = [f"--{flag}={self.folder / name}" for flag, name in places.items()]
        flags += ["--iptables=false", "--ip-forward=false", "--ip-masq=false", "--bridge=none"]
        with (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                ["dockerd", "--host", self.address, *flags], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def prepare(self):
        eventually(lambda: self._process.poll() is not None or self._connect())
        if not self.api:
            _unavailable(f"dockerd did not start: {(self.folder / 'log').read_text()[-500:]}")
        self.api.import_image_from_data(_busybox_tree(), *IMAGE.split(":"))
        self.image_id = self.api.inspect_image(IMAGE)["Id"]

    def _connect(self):
        with suppress(docker.errors.DockerException):
            self.api = docker.APIClient(self.address, version="auto")
        return self.api

    def containers(self, running=False):
        return [name.lstrip("/") for it in self.api.containers(all=not running) for name in it["Names"]]

    def plant(self, name, labels):
        config = self.api.create_host_config(network_mode="none")
        self.api.create_container(IMAGE, ["sleep", "600"], name=name, labels=labels, host_config=config)
        self.api.start(name)

    def clear(self):
        for name in self.containers():
            with suppress(docker.errors.APIError):  # a reaper may be removing it
                self.api.remove_container(name, v=True, force=True)
        eventually(lambda: not self.containers())

    def stop(self):
        self._process.terminate()
        self._process.wait()
        for mount in reversed(psutil.disk_partitions(all=True)):  # dockerd leaves its namespace's behind
            if Path(mount.mountpoint).is_relative_to(self.folder):
                subprocess.run(["umount", mount.mountpoint], check=True)
        shutil.rmtree(self.folder)


def _busybox_tree():
    busybox, archive = os.path.realpath(shutil.which("busybox")), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(busybox, "bin/busybox")
        for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
    return archive.getvalue()


class Registry:
    """An answer for a Server, which gives one image under any name: busybox, with these settings."""

    def __init__(self, **settings):
        tree, self._blobs = _busybox_tree(), {}
        layers = {"type": "layers", "diff_ids": [_digest(tree)]}
        config = json.dumps({"os": "linux", "rootfs": layers, "config": settings}).encode()
        self._manifest = {
            "schemaVersion": 2,
            "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
            "config": self._blob("container.image.v1+json", config),
            "layers": [self._blob("image.rootfs.diff.tar.gzip", gzip.compress(tree, 1))],
        }

    def _blob(self, kind, data):
        self._blobs[_digest(data)] = data
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data), "digest": _digest(data)}

    def __call__(self, request):
        if "/manifests/" in request.path:
            return 200, self._manifest, {"Content-Type": self._manifest["mediaType"]}
        return 200, self._blobs.get(request.path.rpartition("/")[2], b"")


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def docker_engine():
    if not (shutil.which("dockerd") and shutil.which("busybox")):
        _unavailable("needs dockerd and a static busybox: Debian's docker.io and busybox-static")
    if os.geteuid():
        _unavailable("only root can start dockerd")
    engine = Engine()
    try:
        engine.prepare()
        yield engine
    finally:
        engine.stop()
