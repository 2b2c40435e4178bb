"""How a component is shown in a plan, a diagram and a preview."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


class Place(str):
    """Words that name a path, an address or a URL. A terminal highlights them."""


class Caution(str):
    """Words that a reviewer must not miss. A terminal shows them as a warning."""


@dataclass(frozen=True)
class Description:
    """What `Component.describe` returns. Every field may be left out.

    `Description(["posts to ", Place(url)], notable=True)` is shown as `posts to https://...`.
    """

    words: Sequence[str] = ()
    """Its part of a step's line in a short plan, joined as they are. They must name every place that it
    reads, writes or calls. Without them, a plan shows what it owns, or else its kind, and what it reaches."""
    aside: Sequence[str] = ()
    """A second phrase, for a place that it reaches for another purpose than moving events."""
    notable: bool = False
    """A plan shows its step even if that does not change, as it should for a component that runs a user's
    code. One that has side effects or endpoints is always shown."""
    caption: str | None = None
    """For an input or an output: a line below its step's name in a diagram."""
    renames: Mapping[str, str] = field(default_factory=dict)
    """For an action: the new name of each field that it renames."""
