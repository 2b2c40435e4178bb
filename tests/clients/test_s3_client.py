import os

import pytest

from lyftctl.clients.s3 import Bucket


def test_aws_variables_change_neither_the_endpoint_nor_the_credentials(serve, monkeypatch):
    pytest.importorskip("obstore")
    planned, other = (serve(lambda _: (200, b"", {"ETag": '"a"'})) for _ in "12")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", other.url)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "another account's")
    Bucket({"bucket-name": "b", "endpoint": planned.url, "access-key": "a", "secret-key": "s"}).put("k", b"x")
    assert [it.headers["x-amz-security-token"] for it in planned.requests] == [None]
    assert not other.requests and os.environ["AWS_ENDPOINT_URL_S3"] == other.url
