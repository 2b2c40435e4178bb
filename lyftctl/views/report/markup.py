"""Pages are built as trees, so that no text is ever read as markup."""

from xml.etree.ElementTree import Element

from lyftctl.views.lines import visible


def tag(name: str, /, *children: Element | str, **attributes: str | float) -> Element:
    """In an attribute's name a last `_` is dropped, as in `class_`, and any other is a dash."""
    element = Element(name, {k.rstrip("_").replace("_", "-"): visible(str(v)) for k, v in attributes.items()})
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + visible(child)
        else:
            element.text = (element.text or "") + visible(child)
    return element
