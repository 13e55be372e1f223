"""Read files as people save them, and write files whole or not at all."""

import codecs
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mario_llm.core.errors import UsageError

MEGABYTE = 1_000_000

type PathLike = str | os.PathLike[str]


def read_text(path: Path, what: str, max_bytes: int) -> str:
    """Read UTF-8, or UTF-16 with a BOM (PowerShell's `>`), with any line ending."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError:
        raise UsageError(f"The {what} {path} does not exist. Check the path.") from None
    except OSError as error:
        raise UsageError(f"Can't read the {what} {path}: {error.strerror}.") from error
    if len(data) > max_bytes:
        raise UsageError(f"The {what} {path} is over the limit of {max_bytes / MEGABYTE:g} MB.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path, what: str, max_bytes: int) -> Any:
    text = read_text(path, what, max_bytes)
    if not text.strip():
        raise UsageError(f"The {what} {path} is empty. It must hold JSON.")
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}, at {text[error.pos : error.pos + 12]!r}"
        raise UsageError(f"The {what} {path} is not valid JSON: {error.msg} ({place}).") from None
    except (RecursionError, ValueError):
        raise UsageError(f"The {what} {path} nests too deeply or holds too long a number.") from None


def lower_keys(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in mapping.items()}


def json_bytes(value: Any, indent: int | None = None) -> bytes:
    """Readable UTF-8 JSON. Half of a surrogate pair, which models do write, becomes its escape."""
    return json.dumps(value, ensure_ascii=False, indent=indent).encode("utf-8", "backslashreplace")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block ends well."""
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}.part{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json_bytes(value, indent=2) + b"\n")


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        hint = " Pass its `.run`." if hasattr(path, "run") else ""
        raise UsageError(f"A path is needed, not a {type(path).__name__}.{hint}")
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on "~draft")


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else as_path(path)
