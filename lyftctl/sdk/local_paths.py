"""Finds a component's paths by their type, so that none has to list its own."""

from collections.abc import Iterator
from typing import Any, get_args

from lyftctl.model import secrets
from lyftctl.sdk.component import OptionPath
from lyftctl.sdk.options import PATH_MARK, Options


def _nested(options: Options, where: OptionPath = ()) -> Iterator[tuple[OptionPath, Options]]:
    """These options, and every map of options within them."""
    yield where, options
    for name, field in type(options).model_fields.items():
        for place, value in _items(getattr(options, name), (*where, field.alias or name)):
            if isinstance(value, Options):
                yield from _nested(value, place)


def local_paths(options: Options) -> Iterator[tuple[OptionPath, str]]:
    """Each local path in these options, after the option that holds it."""
    for where, holder in _nested(options):
        for name, field in type(holder).model_fields.items():
            if _holds_paths(field.rebuild_annotation()):
                values = _items(getattr(holder, name), (*where, field.alias or name))
                yield from ((place, it) for place, it in values if _is_path(it))


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and not secrets.REFERENCE.fullmatch(value)


def _holds_paths(annotation: Any) -> bool:
    return annotation == PATH_MARK or any(map(_holds_paths, get_args(annotation)))


def _items(value: Any, where: OptionPath) -> Iterator[tuple[OptionPath, Any]]:
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _items(item, (*where, key))
    else:
        yield where, value
