"""Read a server's JSON, which may have any shape."""

from typing import Any


def dig(value: Any, *path: str | int) -> Any:
    """What lies at the path, or None."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *path: str | int) -> str:
    found = dig(value, *path)
    return found if isinstance(found, str) else ""


def amount_at(value: Any, *path: str | int) -> float | None:
    found = dig(value, *path)
    return float(found) if type(found) in (int, float) and 0 <= found < 1e12 else None


def count_at(value: Any, *path: str | int) -> int | None:
    found = amount_at(value, *path)
    return None if found is None else int(found)
