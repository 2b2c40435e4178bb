"""RHEL 9 has SQLite 3.34. A Python cannot load a library older than its own, so these stand in for one."""

import ast
import re
import sqlite3

import pytest

from lyftctl.engine.checkpoints.database import Checkpoints, require_serializing
from lyftctl.model.errors import LyftError
from lyftctl.sdk.progress import Commit
from tests.support.project import REPOSITORY

STATEMENT = re.compile(r"\b(SELECT|INSERT|REPLACE|UPDATE|DELETE|CREATE|ALTER|PRAGMA)\b")
SINCE_3_35 = re.compile(
    r"ON\s+CONFLICT\s+DO|RETURNING|DROP\s+COLUMN|MATERIALIZED|\)\s*STRICT|->|(RIGHT|FULL)\s+(OUTER\s+)?JOIN"
    r"|DISTINCT\s+FROM|table_list|\b(unixepoch|unhex|concat|concat_ws|octet_length|string_agg|jsonb\w*)\("
)


def test_no_statement_uses_syntax_that_came_after_3_34():
    statements = [
        node.value
        for path in REPOSITORY.glob("lyftctl/**/*.py")
        if STATEMENT.search(source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and STATEMENT.search(node.value)
    ]
    assert any("ON CONFLICT" in it for it in statements)
    assert [it for it in statements if SINCE_3_35.search(it)] == []


def test_without_serialize_local_checkpoints_work_and_remote_ones_say_what_they_need(tmp_path, monkeypatch):
    class Old(sqlite3.Connection):
        serialize = deserialize = None

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *args, **named: connect(*args, factory=Old, **named))
    (path := tmp_path / "checkpoints.db").write_bytes(Checkpoints.blank())
    with Checkpoints.open(path) as checkpoints:
        checkpoints.commit(Commit({("read", "offset"): 7}))
        assert checkpoints.mark("read", "offset", int) == 7
    monkeypatch.setattr(sqlite3, "Connection", object)
    with pytest.raises(LyftError, match="checkpoints in S3 need `serialize`"):
        require_serializing()
