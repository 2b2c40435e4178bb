"""Events against a JSON Schema, draft 7, with nothing fetched and no pattern able to hang a job."""

import json
from collections.abc import Callable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache
from textwrap import shorten
from typing import Any

from jsonschema import Draft7Validator, FormatChecker, SchemaError, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT7
from regex import error as PatternError

from lyftctl.model.errors import EventError
from lyftctl.model.event_json import as_double
from lyftctl.model.ledger import Event
from lyftctl.sdk.patterns import searcher

MAX_REASON = 500

_searcher = cache(searcher)
_formats = FormatChecker([])
_formats.checks("regex", raises=PatternError)(lambda it: not isinstance(it, str) or bool(_searcher(it)))


class SchemaProblem(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def checker(text: str) -> Callable[[Event], str | None]:
    """A function that says what is wrong with an event, if anything. Raises SchemaProblem."""
    keywords = {
        "pattern": _pattern,
        "patternProperties": _by_pattern,
        "additionalProperties": _additional,
        "multipleOf": _multiple_of,
    }
    validator_class = validators.extend(Draft7Validator, keywords)  # type: ignore[no-untyped-call]
    validator = validator_class(_read(text), registry=Registry())  # an empty registry fetches nothing

    def fault_of(event: Event) -> str | None:
        try:
            error = best_match(validator.iter_errors(event))
        except (ArithmeticError, Unresolvable) as failure:
            raise EventError(f"cannot check this event: {failure}") from None
        return None if error is None else _explain(error)

    return fault_of


def _read(text: str) -> Any:
    try:
        schema = json.loads(text, object_pairs_hook=_without_repeats)
        Draft7Validator.check_schema(schema, format_checker=_formats)
        _settle(schema, Registry().resolver_with_root(DRAFT7.create_resource(schema)), text)
    except json.JSONDecodeError as error:
        raise SchemaProblem(f"not valid JSON: {error.msg}", error.lineno) from None
    except SchemaError as error:
        raise SchemaProblem(f"not a draft 7 schema: {_explain(error)}", _line_of(text, *error.path)) from None
    except RecursionError:
        raise SchemaProblem("the schema is nested too deeply") from None
    return schema


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise SchemaProblem(f"the key `{key}` is repeated")
        members[key] = value
    return members


def _settle(schema: Any, resolver: Any, text: str) -> None:
    """Checks every `$ref`, and takes out every `$schema`, at which jsonschema would drop our keywords."""
    if not isinstance(schema, dict):
        return
    if "draft-07" not in (dialect := schema.pop("$schema", "draft-07")):
        raise SchemaProblem(f"only draft 7 is supported, not {dialect}", _line_of(text, dialect))
    resolver = resolver.in_subresource(DRAFT7.create_resource(schema))
    if "$ref" in schema:
        try:
            target = resolver.lookup(schema["$ref"]).contents
        except (Unresolvable, ValueError):
            message = f"`$ref` {schema['$ref']} is not in this schema, and nothing is fetched; copy it in"
            raise SchemaProblem(message, _line_of(text, schema["$ref"])) from None
        Draft7Validator.check_schema(target, format_checker=_formats)  # it may lie under an unknown keyword
    # Draft 7 does not know `$defs`, but a `$ref` can point there.
    defs = {"definitions": schema.get("$defs", {})}
    Draft7Validator.check_schema(defs, format_checker=_formats)
    for part in [*DRAFT7.subresources_of(schema), *DRAFT7.subresources_of(defs)]:
        _settle(part, resolver, text)


def _line_of(text: str, *path: str | int) -> int:
    """Where the last of these strings is, looking for each after the one before."""
    position = 0
    for key in path:
        if isinstance(key, str):
            position = max(position, text.find(json.dumps(key, ensure_ascii=False), position))
    return text.count("\n", 0, position) + 1


def _explain(error: ValidationError | SchemaError) -> str:
    path = ".".join(map(str, error.absolute_path))
    # A message starts with the whole value, and ends with what is wrong with it.
    value = repr(error.instance)
    message = error.message.replace(value, "the value") if len(value) > 80 else error.message
    return shorten(f"`{path}`: {message}" if path else message, MAX_REASON)


def _pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if type(instance) is str and not _searcher(pattern)(instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _by_pattern(validator: Any, patterns: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if type(instance) is dict:
        for pattern, part in patterns.items():
            for key in filter(_searcher(pattern), instance):
                yield from validator.descend(instance[key], part, path=key, schema_path=pattern)


def _additional(validator: Any, allowed: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    if type(instance) is dict:
        tests = [_searcher(pattern) for pattern in schema.get("patternProperties", ())]
        rest = {key: value for key, value in instance.items() if not any(test(key) for test in tests)}
        named = {"properties": schema.get("properties", {})}
        yield from Draft7Validator.VALIDATORS["additionalProperties"](validator, allowed, rest, named)


def _multiple_of(validator: Any, step: float, instance: Any, schema: Any) -> Iterator[ValidationError]:
    number = as_double(instance)
    if type(number) in (int, float) and _as_written(number) % _as_written(step):
        yield ValidationError(f"{instance!r} is not a multiple of {step}")


def _as_written(number: float) -> Fraction:
    """The number as the decimal that was written, since in binary 19.99 is no multiple of 0.01."""
    return Fraction(Decimal(repr(number)) if isinstance(number, float) else number)
