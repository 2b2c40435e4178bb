"""Which plugins are installed, according to the packages' metadata. None is imported here."""

import os
import re
import sys
from dataclasses import dataclass
from functools import lru_cache
from importlib import invalidate_caches, metadata

from lyftctl.model.errors import PluginError
from lyftctl.model.manifest import Plugin

GROUPS = {"lyftctl.inputs": "input", "lyftctl.actions": "action", "lyftctl.outputs": "output"}


@dataclass(frozen=True)
class Offer:
    """One entry point: a component that an installed package provides."""

    plugin: Plugin
    role: str
    name: str
    target: str
    """The class, as `module:Class`."""


def offers() -> list[Offer]:
    """The components that are installed now, also in a process that has outlived a `pip install`."""
    return _scan(tuple((folder, _last_change(folder)) for folder in sys.path))


def _last_change(folder: str) -> int | None:
    try:
        return os.stat(folder or ".").st_mtime_ns
    except OSError:
        return None


@lru_cache(maxsize=1)
def _scan(folders: object) -> list[Offer]:
    """`folders` is only the cache's key. Installing or removing a package changes its folder's time."""
    invalidate_caches()
    found: dict[str, list[Offer]] = {}
    for package in metadata.distributions():
        try:
            if points := [it for it in package.entry_points if it.group in GROUPS]:
                plugin = Plugin(re.sub(r"[-_.]+", "-", package.name).lower(), package.version or "unknown")
                own = [Offer(plugin, GROUPS[it.group], it.name, it.value) for it in points]
                found.setdefault(plugin.distribution, own)  # Python imports the first copy on its path
        except (OSError, TypeError, ValueError, KeyError):
            continue  # One package's damaged metadata must not hide every other plugin.
    return [offer for own in found.values() for offer in own]


def by_name(role: str, name: str) -> Offer:
    """The component that a workflow means by this name."""
    found = [it for it in offers() if (it.role, it.name) == (role, name)]
    if not found:
        raise PluginError(f"no installed plugin has the {role} `{name}`")
    if len(found) > 1:
        rivals = " and ".join(sorted(f"{it.plugin} ({it.target})" for it in found))
        raise PluginError(f"the plugins {rivals} each have the {role} `{name}`", "Uninstall all but one.")
    return found[0]


def of_distribution(distribution: str) -> list[Offer]:
    """Every component of a plugin that a plan or a state names, in the version that is installed."""
    if found := [it for it in offers() if it.plugin.distribution == distribution]:
        return found
    hint = f"Install it for {sys.executable}, and try again."
    raise PluginError(f"the plugin {distribution} is not installed", hint)
