"""Paths as users give them."""

import os
from pathlib import Path

from mario_llm.base.errors import UsageError

type PathLike = str | os.PathLike[str]


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        hint = " Pass its `.run`." if hasattr(path, "run") else ""
        raise UsageError(f"A path is needed, not a {type(path).__name__}.{hint}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on "~draft")


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else as_path(path)
