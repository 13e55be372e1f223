"""One owner's keyed records as arrays, kept in step with the file by reading only what changed."""

import sqlite3
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

VECTOR_TYPE = np.dtype("<f4")

_CHANGED = """
    SELECT id, kind, importance, last_recalled, superseded_by IS NULL, key, vector
    FROM records INDEXED BY records_by_revision JOIN vectors USING (id)
    WHERE owner = ? AND revision > ?"""


class Index:
    """Rows never move: a forgotten or superseded record is only switched off. Arrays have spare rows."""

    def __init__(self, owner: str, dimensions: int) -> None:
        self.keys: list[str] = []
        self.ids = np.empty(0, np.int64)
        self.importance = np.empty(0, np.float64)
        self.last_recalled = np.empty(0, np.float64)
        self.vectors = np.empty((0, dimensions), np.float32)
        self._kinds = np.empty(0, np.int32)
        self._is_current = np.empty(0, np.bool_)
        self._kind_codes: dict[str, int] = {}
        self._rows: dict[int, int] = {}
        self._owner = owner
        self._revision = 0

    def rows(self, kinds: Collection[str] | None) -> NDArray[np.intp]:
        """The rows of the current records of these kinds."""
        return np.flatnonzero(self._wanted(kinds))

    def is_empty(self, kinds: Collection[str] | None) -> bool:
        return not self._wanted(kinds).any()

    def cosines(self, vector: NDArray[np.float32], rows: NDArray[np.intp]) -> NDArray[np.float32]:
        # Gathering a row costs several times as much as multiplying it.
        if len(rows) * 8 < len(self.keys):
            return self.vectors[rows] @ vector
        return (self.vectors[: len(self.keys)] @ vector).take(rows)

    def catch_up(self, connection: sqlite3.Connection) -> None:
        (revision,) = connection.execute("SELECT revision FROM memory").fetchone()
        if revision == self._revision:
            return
        since = (self._owner, self._revision)
        (changed,) = connection.execute(
            "SELECT count(*) FROM records WHERE owner = ? AND revision > ?", since
        ).fetchone()
        self._reserve(len(self.keys) + changed)
        for record_id, kind, importance, recalled, is_current, key, vector in connection.execute(
            _CHANGED, since
        ):
            row = self._rows.get(record_id)
            if row is None:
                row = len(self.keys)
                self.ids[row] = record_id
                self.vectors[row] = np.frombuffer(vector, VECTOR_TYPE)
                self._kinds[row] = self._kind_codes.setdefault(kind, len(self._kind_codes))
                self._rows[record_id] = row
                self.keys.append(key)
            self.importance[row] = importance
            self.last_recalled[row] = recalled
            self._is_current[row] = is_current
        for (record_id,) in connection.execute(
            "SELECT id FROM forgotten WHERE revision > ?", (self._revision,)
        ):
            if record_id in self._rows:
                self._is_current[self._rows[record_id]] = False
        self._revision = revision

    def _wanted(self, kinds: Collection[str] | None) -> NDArray[np.bool_]:
        is_current = self._is_current[: len(self.keys)]
        if kinds is None:
            return is_current
        is_wanted_kind = np.array([kind in kinds for kind in self._kind_codes], np.bool_)
        return is_current & is_wanted_kind.take(self._kinds[: len(self.keys)])

    def _reserve(self, needed: int) -> None:
        if needed <= len(self.ids):
            return

        def grown[T: np.generic](array: NDArray[T]) -> NDArray[T]:
            # Spare rows cost no memory until they are written.
            larger = np.empty((2 * needed, *array.shape[1:]), array.dtype)
            larger[: len(self.keys)] = array[: len(self.keys)]
            return larger

        self.ids, self.vectors = grown(self.ids), grown(self.vectors)
        self.importance, self.last_recalled = grown(self.importance), grown(self.last_recalled)
        self._kinds, self._is_current = grown(self._kinds), grown(self._is_current)
