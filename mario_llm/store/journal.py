"""An append-only file of JSON lines, each with a stable id."""

import json
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mario_llm.base.errors import UsageError
from mario_llm.base.files import json_bytes

type Entry = dict[str, Any]


def read_entries(path: Path) -> Iterator[Entry]:
    """Every whole line. Safe while another process appends."""
    return (entry for _, entry in _scan(path))


def _scan(path: Path) -> Iterator[tuple[int, Entry]]:
    """Each entry with the offset at which it ends."""
    if not path.exists():
        return
    end = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return  # torn by a kill
            end += len(line)
            if line.strip():
                yield end, _parse(line, path, number)


def _parse(line: bytes, path: Path, number: int) -> Entry:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        entry = None
    if not isinstance(entry, dict) or not isinstance(entry.get("id"), str):
        raise UsageError(f"Line {number} of {path} is damaged. Restore the file from a copy.")
    return entry


class Journal:
    """The writer's side. It keeps only offsets in memory, and threads may share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._spans: dict[str, tuple[int, int]] = {}
        self._end = 0
        for end, entry in _scan(path):
            self._spans[entry["id"]] = (self._end, end)
            self._end = end
        self._file = path.open("a+b", buffering=0)
        self._file.truncate(self._end)
        self._lock = threading.RLock()

    def __contains__(self, entry_id: str) -> bool:
        return entry_id in self._spans

    def __len__(self) -> int:
        return len(self._spans)

    def __iter__(self) -> Iterator[Entry]:
        return read_entries(self.path)

    def get(self, entry_id: str) -> Entry | None:
        with self._lock:
            if entry_id not in self._spans:
                return None
            start, end = self._spans[entry_id]
            self._file.seek(start)
            entry: Entry = json.loads(self._file.read(end - start))
        return entry

    def append(self, entry_id: str, fields: Entry) -> None:
        line = json_bytes({"id": entry_id, **fields}) + b"\n"
        with self._lock:
            written = 0
            while written < len(line):
                written += self._file.write(line[written:])
            self._spans[entry_id] = (self._end, self._end + len(line))
            self._end += len(line)

    def append_next(self, prefix: str, fields: Entry) -> str:
        """Under the id `prefix/N`, where N counts the entries. Returns that id."""
        with self._lock:
            entry_id = f"{prefix}/{len(self) + 1}"
            self.append(entry_id, fields)
        return entry_id

    def once(self, entry_id: str, compute: Callable[[], Entry]) -> Entry:
        """The logged entry, computed and logged first if this run has not got so far before."""
        entry = self.get(entry_id)
        if entry is None:
            entry = compute()
            self.append(entry_id, entry)
        return entry

    def close(self) -> None:
        self._file.close()
