"""Write a draft into the tables: count a repeat, and keep the chains of what supersedes what."""

import hashlib
import json
import sqlite3
from dataclasses import fields

from mario_llm.memory.records import (
    Draft,
    Record,
    data_json,
    normalised,
)

FIELDS = [field.name for field in fields(Record)]


def add_draft(
    connection: sqlite3.Connection, revision: int, draft: Draft, vector: bytes | None
) -> tuple[int, bool, list[int]]:
    key = None if draft.key is None else normalised(draft.key)
    scope = (draft.owner, draft.kind, draft.topic, draft.slot)
    repeat_hash = _hash(*scope, key, normalised(draft.text))
    rival_hash = _hash(*scope, key if draft.slot is None else None)
    repeat = None
    if draft.merge:
        repeat = connection.execute(
            "SELECT id, superseded_by FROM records WHERE repeat_hash = ? ORDER BY id DESC LIMIT 1",
            (repeat_hash,),
        ).fetchone()
    if repeat is None:
        record_id = _insert(connection, revision, draft, repeat_hash, rival_hash)
        if vector is not None:
            connection.execute("INSERT INTO vectors VALUES (?, ?)", (record_id, vector))
        was_superseded = False
    else:
        record_id, was_superseded = repeat[0], repeat[1] is not None
        if was_superseded:
            leave_chain(connection, revision, record_id)
        connection.execute(
            "UPDATE records SET count = count + ?, last_recalled = max(last_recalled, ?), "
            "superseded_by = NULL, revision = ? WHERE id = ?",
            (draft.count, draft.created, revision, record_id),
        )
    hidden = []
    # With neither key nor slot, nothing says which records are rivals.
    if (draft.supersede or was_superseded) and (key, draft.slot) != (None, None):
        hidden = _hand_over(connection, revision, rival_hash, None, record_id)
    return record_id, repeat is not None, hidden


def _insert(
    connection: sqlite3.Connection, revision: int, draft: Draft, repeat_hash: bytes, rival_hash: bytes
) -> int:
    row = {name: getattr(draft, name) for name in FIELDS if hasattr(draft, name)} | {
        "last_recalled": draft.created,
        "evidence": json.dumps(draft.evidence),
        "data": data_json(draft.data),
        "repeat_hash": repeat_hash,
        "rival_hash": rival_hash,
        "revision": revision,
    }
    cursor = connection.execute(
        f"INSERT INTO records ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", list(row.values())
    )
    assert cursor.lastrowid is not None
    return cursor.lastrowid


def leave_chain(connection: sqlite3.Connection, revision: int, record_id: int) -> list[int]:
    """Pass the records that this one hides to the one that hides it, if any, and return their ids."""
    rival_hash, newer = connection.execute(
        "SELECT rival_hash, superseded_by FROM records WHERE id = ?", (record_id,)
    ).fetchone()
    return _hand_over(connection, revision, rival_hash, record_id, newer)


def _hand_over(
    connection: sqlite3.Connection, revision: int, rival_hash: bytes, old: int | None, new: int | None
) -> list[int]:
    """Let `new` hide the rivals that `old` hid, where None stands for not being hidden."""
    where, values = "WHERE rival_hash = ? AND superseded_by IS ? AND id IS NOT ?", (rival_hash, old, new)
    ids = sorted(row[0] for row in connection.execute(f"SELECT id FROM records {where}", values))
    connection.execute(
        f"UPDATE records SET superseded_by = ?, revision = ? {where}", (new, revision, *values)
    )
    return ids


def _hash(*parts: str | None) -> bytes:
    return hashlib.sha256(json.dumps(parts).encode()).digest()[:16]
