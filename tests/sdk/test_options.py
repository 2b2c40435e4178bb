import pytest

from lyftctl.control.workflow import Inputs, load
from lyftctl.model.errors import LyftError

S3 = {"bucket-name": "logs", "object-names": ["a/"], "access-key": "id", "secret-key": "${secret|s3/key}"}


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"input": {"http-server": {"path": "ingest"}}}, "must start with /"),
        ({"input": {"s3": S3 | {"bucket-name": "s3://logs"}}}, "3 to 63 lower-case letters"),
        ({"input": {"s3": S3 | {"region": "EU West"}}}, "a region such as eu-west-1"),
        ({"output": {"http-post": {"url": "http://a.example", "headers": {"X Y": "z"}}}}, "a header's name"),
    ],
)
def test_text_of_the_wrong_form_is_refused_in_words(project, part, message):
    with pytest.raises(LyftError) as caught:
        load(project.copy_flow(**part), Inputs(), lambda name: "run")
    (problem,) = caught.value.problems
    assert message in problem.message and "^" not in problem.message
