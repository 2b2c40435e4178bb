"""Pages are built as trees, so that no text is ever read as markup."""

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element

from lyftctl.views import evidence, history
from lyftctl.views.lines import visible

COLOURS = evidence.STYLES | history.STYLES


def tag(name: str, /, *children: Element | str, **attributes: str | float) -> Element:
    """An HTML element. In an attribute's name a last `_` is dropped, and any other becomes a dash."""
    element = Element(name, {k.rstrip("_").replace("_", "-"): visible(str(v)) for k, v in attributes.items()})
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + visible(child)
        else:
            element.text = (element.text or "") + visible(child)
    return element


def section(title: str, note: str, *content: Element, colour: str = "plain") -> Element:
    return tag("section", tag("h2", title), tag("p", note, class_="note"), *content, class_=colour)


def table(headings: Sequence[str], rows: Iterable[Sequence[Element | str]]) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scroll")


def badge(text: str, colour: str | None = None) -> Element:
    return tag("span", text, class_=f"badge {colour or COLOURS.get(text, 'plain')}")


def time(stamp: str) -> str:
    return stamp[:19].replace("T", " ")
