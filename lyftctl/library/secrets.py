"""The values behind `${secret|scope/name}`. They belong to the user of this machine, not to a project."""

from lyftctl.control.operating.secret_store import listed, path_of, put, remove

__all__ = ["listed", "path_of", "put", "remove"]
