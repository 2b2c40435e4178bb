"""Turns whatever a plugin's code raises by mistake into a PluginError that names the plugin.

Each of its classes is used through a subclass whose methods do that, so the rest of lyftctl treats
plugins as it does built-in components, and those pay nothing for it.
"""

import inspect
import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, wraps
from types import UnionType
from typing import Any, TypeVar, get_origin

from pydantic import BaseModel, ValidationError

from lyftctl.model.errors import EventError, JobBlocked, JobFailed, LyftError, PluginError, describe
from lyftctl.model.manifest import Plugin
from lyftctl.model.secrets import scrub
from lyftctl.sdk.batch import Batch, Transform
from lyftctl.sdk.delivery.attempts import Retryable
from lyftctl.sdk.resource import Readback, Resource
from lyftctl.sdk.sender import Sender
from lyftctl.sdk.sink import Sink
from lyftctl.sdk.source import Source

Guarded = TypeVar("Guarded")
Errors = tuple[type[Exception], ...]

OF_OPTIONS = {"model_validate", "model_dump"}
"""These run a plugin's validators and serializers."""


@dataclass(frozen=True)
class Guard:
    plugin: Plugin
    doing: str
    """Ends the sentence "the plugin NAME failed ..."."""
    allowed: Errors = ()
    """What passes as it is."""

    @contextmanager
    def __call__(self) -> Iterator[None]:
        try:
            yield
        except self.allowed as error:
            if isinstance(error, LyftError | OSError) and scrub(describe(error)) != describe(error):
                raise self._translated(error) from None  # a command would print it as it is
            raise
        except (Exception, SystemExit) as error:
            raise self._translated(error) from error

    def _translated(self, error: BaseException) -> LyftError:
        """A worker takes all but these errors for a crash, and would blame the event in hand."""
        message = scrub(f"the plugin {self.plugin} failed {self.doing}: {describe(error)}{_place(error)}")
        if isinstance(error, OSError | JobBlocked) and issubclass(JobBlocked, self.allowed):
            return JobBlocked(message)
        if isinstance(error, LyftError):
            return PluginError(message, error.problems[0].hint)
        return PluginError(message, "Mend the plugin, or install a version of it that works.")


def _place(error: BaseException) -> str:
    """Where it was raised, which stands in for the traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    last = [it for it in frames if not it.filename.startswith("<")][-1]
    is_ours = last.filename.startswith(os.path.dirname(__file__))
    return "" if is_ours else f" ({os.path.basename(last.filename)}, line {last.lineno})"


@cache
def guarded(kind: type[Guarded], plugin: Plugin) -> type[Guarded]:
    """A subclass that guards each method of lyftctl's base classes that the plugin overrides."""
    bases = (it for it in kind.__mro__ if it.__module__.startswith("lyftctl."))
    hooks = {name: it for base in bases for name, it in vars(base).items() if _is_hook(name)}
    hooks |= dict.fromkeys(OF_OPTIONS if issubclass(kind, BaseModel) else ())
    members: dict[str, Any] = {"__module__": kind.__module__, "__doc__": kind.__doc__, "__slots__": ()}
    for name, hook in hooks.items():
        member = inspect.getattr_static(kind, name)
        guard = Guard(plugin, f"in {kind.__name__}.{name}", _allowed(kind, name))
        if isinstance(member, classmethod):
            members[name] = classmethod(_method(member.__func__, guard))
        elif inspect.isfunction(member) and not member.__module__.startswith("lyftctl.sdk."):
            members[name] = _method(member, guard, _promised(hook))
    return type(kind.__name__, (kind,), members)


def _is_hook(name: str) -> bool:
    return name == "__init__" or not name.startswith("_")


def _promised(hook: object) -> type:
    """The class of what a base class's method returns, where its annotation is as simple as that."""
    annotation = getattr(hook, "__annotations__", {}).get("return")
    kind = get_origin(annotation) or annotation
    return kind if isinstance(kind, type) and kind not in (UnionType, bool) else object


def _allowed(kind: type, method: str) -> Errors:
    """The exceptions that this method's callers act on."""
    if method in OF_OPTIONS:
        return (ValidationError,)
    if issubclass(kind, Resource | Sink) or method in ("open", "recover"):
        return LyftError, OSError
    if issubclass(kind, Sender):
        return JobBlocked, JobFailed, Retryable, EventError
    return JobBlocked, JobFailed


def _method(method: Callable[..., Any], guard: Guard, returns: type = object) -> Any:
    def checked(value: Any) -> Any:
        if not isinstance(value, returns):
            raise TypeError(f"it returned {type(value).__name__}, not {returns.__name__}")
        return _result(value, guard)

    @wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        with guard():
            return checked(method(*arguments, **options))

    @wraps(method)
    async def wait(*arguments: Any, **options: Any) -> Any:
        with guard():
            return checked(await method(*arguments, **options))

    return wait if inspect.iscoroutinefunction(method) else call


def _result(value: Any, guard: Guard) -> Any:
    """Guards the code that a method hands over to be run later."""
    if isinstance(value, Source | Sink | Sender):
        object.__setattr__(value, "__class__", guarded(type(value), guard.plugin))
    elif isinstance(value, Readback) and value.lines:
        return replace(value, lines=_method(value.lines, guard))
    elif inspect.isgenerator(value):
        return _items(value, guard)
    elif callable(value):
        return _transform(value, guard)
    return value


def _items(items: Iterable[Any], guard: Guard) -> Iterator[Any]:
    with guard():
        yield from items


def _transform(transform: Transform, guard: Guard) -> Transform:
    def call(batch: Batch) -> list[Any]:
        with guard():
            answers = list(transform(batch))
            if len(answers) != len(batch):  # or events would be lost, or take each other's places
                which = "fewer" if len(answers) < len(batch) else "more"
                raise ValueError(f"its transform gave {which} answers than it was given events")
            return answers

    return call
