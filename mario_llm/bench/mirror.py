"""Keep a copy of an episode's directory on a machine that shares no disk with it."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mario_llm.base.files import write_bytes


@dataclass(frozen=True)
class Change:
    name: str
    data: bytes | None
    """None if the file is gone."""
    offset: int = 0
    """Where in a journal the data goes."""


class Mirror:
    """The sender's side. It sends each image and each line of a journal once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lengths: dict[str, int] = {}
        self._digests: dict[str, bytes] = {}
        self._images: set[str] = set()

    def changes(self) -> list[Change]:
        """In an order that leaves a resumable run wherever it is cut off."""
        names = {
            (Path(parent).relative_to(self._folder) / name).as_posix()
            for parent, _, files in os.walk(self._folder)
            for name in files
            if not name.startswith(".")
        }
        changed = [self._change(name) for name in sorted(names - self._images, key=_precedence)]
        gone = sorted(self._digests.keys() - names)
        for name in gone:
            del self._digests[name]
        return [change for change in changed if change] + [Change(name, None) for name in gone]

    def _change(self, name: str) -> Change | None:
        offset = self._lengths.get(name, 0)
        with (self._folder / name).open("rb") as file:
            file.seek(offset)
            data = file.read()
        if name.startswith("images/"):
            self._images.add(name)
            return Change(name, data)
        if name.endswith(".jsonl"):
            lines = data[: data.rfind(b"\n") + 1]
            self._lengths[name] = offset + len(lines)
            return Change(name, lines, offset) if lines else None
        digest, known = hashlib.sha256(data).digest(), self._digests.get(name)
        self._digests[name] = digest
        return None if digest == known else Change(name, data)


def _precedence(name: str) -> tuple[int, str]:
    """What a file refers to comes before it, and the memory after the log of what was recalled from it."""
    if name.startswith("images/"):
        return 0, name
    return {"calls.jsonl": 1, "memory.jsonl": 2, "result.json": 4}.get(name, 3), name


def apply(changes: Sequence[Change], folder: Path) -> None:
    for change in changes:
        path = folder / change.name
        if change.data is None:
            path.unlink(missing_ok=True)
        elif change.offset:
            with path.open("ab") as file:
                file.truncate(change.offset)
                file.write(change.data)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, change.data)
