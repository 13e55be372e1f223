"""Paths as users give them."""

import os
from pathlib import Path

type PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on "~draft")


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else as_path(path)
