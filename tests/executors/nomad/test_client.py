import pytest

from lyftctl.executors.nomad.client import Nomad
from lyftctl.model.errors import LyftError


def test_only_nomads_own_404_means_that_a_job_is_gone(serve):
    server = serve(lambda _: (404, b"job not found"))
    nomad = Nomad(server.url, "default", None)
    assert nomad.get("job/a") is None
    for body in (b"", b"404 page not found\n", b"<html>", b'{"message": "no route"}'):
        server.answer = lambda _, body=body: (404, body)
        with pytest.raises(LyftError, match="answered 404"):
            nomad.get("job/a")
