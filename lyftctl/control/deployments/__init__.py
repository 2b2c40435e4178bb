"""A recorded deployment: where it lives, what it owns, and what is amiss with that."""

PARTS = {"resource": {"folder": "folder:Folder"}}
