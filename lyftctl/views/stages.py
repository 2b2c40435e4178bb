"""What a step does, in a few words for each stage. Every place that it reads, writes or calls is named."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from lyftctl.model.manifest import ComponentSpec, Owned, StepSpec
from lyftctl.model.plan import Unread
from lyftctl.model.text import amount_of, plural
from lyftctl.registry import role_of
from lyftctl.sdk.resource import Role
from lyftctl.views.lines import Part, Span, dim

KEPT = Span(" (kept)", "yellow")


class Phrase(NamedTuple):
    words: list[Part]
    weighty: bool = False
    """It reaches another host, runs a user's code or adds to another's file, so no plan leaves it out."""


def stages(step: StepSpec, things: Sequence[Owned], unread: Unread | None) -> Iterator[Phrase]:
    """In the order that an event meets them. `things` are those that the step writes to now."""
    if step.input:
        yield Phrase([*_input(step.input), *_amount(unread)], step.input.kind not in ("files", "echo"))
    if step.transport:
        edges = [thing for thing in things if role_of(thing) is Role.EDGE]
        yield _writing("queues in", step.transport, edges)
    for action in step.actions:
        yield from _action(action)
    if step.output and step.output.kind == "http-post":
        yield from _posting(step.output.options, is_kept(step, things))
    elif step.output:
        yield _writing("writes", step.output, _outputs(things))


def is_kept(step: StepSpec, things: Sequence[Owned]) -> bool:
    """Whether destroy will leave what the step delivers."""
    if step.output and step.output.kind == "http-post" and "evidence" not in step.output.options:
        return True
    return any(thing.is_kept for thing in _outputs(things))


def _outputs(things: Sequence[Owned]) -> list[Owned]:
    return [thing for thing in things if role_of(thing) not in (Role.EDGE, Role.HELPERS)]


def _place(verb: str, address: str) -> list[Part]:
    return [f"{verb} ", Span(address, "cyan")]


def _proxy(options: Mapping[str, Any]) -> list[Part]:
    return _place(" through", options["proxy"]) if options.get("proxy") else []


def _input(spec: ComponentSpec) -> list[Part]:
    options = spec.options
    if spec.kind == "files":
        start = [" from its end"] * (options.get("start-at") == "end")
        return [*_place("follows" if options.get("follow") else "reads", options["path"]), *start]
    if spec.kind == "s3":
        from lyftctl.connectors.s3.store.segments import address_of

        addresses = (address_of({**options, "prefix": f"{name}*"}) for name in options["object-names"])
        return [*_place("reads", ", ".join(addresses)), *_proxy(options)]
    if spec.kind == "http-server":
        from lyftctl.connectors.http.server.input import HttpServer

        address, path = (options.get(it, HttpServer.model_fields[it].default) for it in ("address", "path"))
        url = f"{'https' if 'tls' in options else 'http'}://{address}{path}"
        return [*_place("listens on", url), *[Span(" (no token)", "yellow")] * ("token" not in options)]
    return [spec.kind]


def _amount(unread: Unread | None) -> list[Part]:
    if unread is None:
        return []
    files = f" in {plural(unread.files, 'file')}" if unread.files > 1 else ""
    return [dim(f" ({amount_of(*unread.amount)}{files})")]


def _action(spec: ComponentSpec) -> Iterator[Phrase]:
    if spec.kind != "call":
        yield Phrase([spec.kind], spec.kind in ("script", "java-script"))
    elif container := spec.options.get("container"):
        yield Phrase(_container(container), True)
    else:
        yield Phrase([*_place("calls", spec.options["http"]["url"]), *_proxy(spec.options["http"])], True)


def _container(options: Mapping[str, Any]) -> list[Part]:
    words = _place("runs the image", options["image"])
    if options.get("daemon"):
        words += _place(" on", options["daemon"])
    for mount in options.get("mounts", ()):
        words += _place(
            ", which reads" if mount.get("read-only", True) else ", which writes", mount["source"]
        )
    if granted := options.get("security"):
        words.append(Span(f", with {', '.join(f'{key}: {it}' for key, it in granted.items())}", "yellow"))
    return words


def _writing(verb: str, spec: ComponentSpec, things: Sequence[Owned]) -> Phrase:
    if not things:
        return Phrase([spec.kind])
    appends, kept = any(it.shareable for it in things), any(it.is_kept for it in things)
    words = _place("appends to" if appends else verb, ", ".join(thing.address for thing in things))
    return Phrase([*words, *_proxy(spec.options), *[KEPT] * kept], appends or spec.kind == "s3")


def _posting(options: Mapping[str, Any], kept: bool) -> Iterator[Phrase]:
    yield Phrase([*_place("posts to", options["url"]), *_proxy(options), *[KEPT] * kept], True)
    if evidence := options.get("evidence"):
        # The evidence requests carry credentials, so a host that only they reach is named too.
        hosts = {urlsplit(evidence[request]["url"]).netloc for request in ("list", "delete")}
        if others := sorted(hosts - {urlsplit(options["url"]).netloc}):
            yield Phrase(_place("asks for evidence at", ", ".join(others)), True)
