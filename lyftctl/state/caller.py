"""Who is running this command, and where."""

import os
import pwd

from lyftctl.model.invocation import VIA

PERSON_VARIABLES = (
    "SUDO_USER",
    "GITHUB_ACTOR",
    "GITHUB_TRIGGERING_ACTOR",
    "GITLAB_USER_LOGIN",
    "BUILDKITE_BUILD_CREATOR",
    "CIRCLE_USERNAME",
    "BUILD_USER_ID",
    "BUILD_REQUESTEDFOR",
)
"""Where sudo and CI systems name the person behind a shared account."""


def caller() -> dict[str, str]:
    """Values for the fields of an `Operation`."""
    facts = {"user": _user(), "host": os.uname().nodename, "folder": _folder(), "via": VIA.get()}
    return {name: os.fsencode(text).decode(errors="backslashreplace") for name, text in facts.items()}


def _user() -> str:
    """The real account, and any name from a variable with its source, since anyone can set a variable."""
    try:
        account = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # a container may run under any number
        account = f"uid {os.geteuid()}"
    claims = ", ".join(f"{name}={os.environ[name]}" for name in PERSON_VARIABLES if os.environ.get(name))
    return f"{account} ({claims})" if claims else account


def _folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return "(deleted)"
