import pytest

from lyftctl.control.workflow import Inputs, load
from lyftctl.model.errors import LyftError


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"input": {"http-server": {"path": "ingest"}}}, "must start with /"),
        ({"output": {"http-post": {"url": "http://a.example", "headers": {"X Y": "z"}}}}, "a header's name"),
    ],
)
def test_text_of_the_wrong_form_is_refused_in_words(project, part, message):
    with pytest.raises(LyftError) as caught:
        load(project.copy_flow(**part), Inputs(), lambda name: "run")
    (problem,) = caught.value.problems
    assert message in problem.message and "^" not in problem.message
