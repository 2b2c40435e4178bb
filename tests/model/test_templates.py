import pytest

from lyftctl.model import templates


def shout(text):
    return templates.render(text, lambda name, offset: name.upper())


def test_names_are_found_with_or_without_spaces():
    assert templates.names("{{a}}/{{ db.host-name }}/{{ '{{' }}") == ["a", "db.host-name"]


@pytest.mark.parametrize("text", ["{{1, 2}}", "{{a, b}}", "{{ a.b() }}", "{{}}", "${a}", "{{ a | upper }}"])
def test_other_text_in_braces_is_left_alone(text):
    assert shout(text) == text


def test_the_escape_gives_literal_braces():
    assert shout("{{ '{{' }} a }} {{ a }}") == "{{ a }} A"


def test_only_a_lone_template_is_a_whole_value():
    texts = ["{{ a }}", "{{ a }} ", "{{ a }}{{ b }}", templates.ESCAPE]
    assert [templates.whole_name(text) for text in texts] == ["a", None, None, None]
