import subprocess
import sys

import pytest

from lyftctl.model.errors import JobBlocked
from lyftctl.sdk.buckets.client import Bucket, Entry, NoSuchObject

pytest.importorskip("botocore")
KEYS = {"bucket-name": "logs", "access-key": "id", "secret-key": "${secret|s3/key}"}


REQUESTS = {
    "put": lambda bucket: bucket.put("a", b"x"),
    "get": lambda bucket: bucket.get("a"),
    "read": lambda bucket: bucket.read(Entry("a", 1, '"1"'), 0, 1),
    "copy": lambda bucket: bucket.copy(Entry("a", 1, '"1"'), "b"),
    "delete": lambda bucket: bucket.delete(["a"]),
    "list": lambda bucket: bucket.entries("a"),
    "list versions": lambda bucket: list(bucket.versions("a")),
    "versioning": lambda bucket: bucket.is_versioned(),
}


@pytest.mark.parametrize("answer", [(200, b""), (200, b"<html>Log in</html>"), (404, b"no such route")])
def test_an_answer_that_says_nothing_is_neither_success_nor_absence(serve, answer):
    bucket = Bucket(KEYS | {"endpoint": serve(lambda _: answer).url, "secret-key": "made-up"})
    for request in REQUESTS.values():
        with pytest.raises(JobBlocked) as failure:
            request(bucket)
        assert not isinstance(failure.value, NoSuchObject)


def test_a_job_that_uses_no_s3_does_not_import_botocore():
    modules = (
        "import sys, lyftctl.engine.runtime.supervisor, lyftctl.control.applying.apply; print(*sys.modules)"
    )
    assert b"botocore" not in subprocess.check_output([sys.executable, "-c", modules])
