"""What the user asks of a comparison, from flags or a TOML file, before any of it is resolved."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from mario_llm.core.errors import UsageError, did_you_mean
from mario_llm.core.files import MEGABYTE, as_path, parse_toml, read_text
from mario_llm.core.text import one_line
from mario_llm.llm.local.names import is_folder

MAX_FILE_BYTES = MEGABYTE

_TEXT, _WHOLE, _NUMBER, _SWITCH = "text in quotes", "a whole number", "a number", "true or false"
_PATH, _MEMORY = "a path in quotes", "a path in quotes, or true for an empty memory"
_TEXTS, _TABLES, _LIMITS = (
    "a list of texts in quotes",
    "a list of [[arms]] tables",
    "a table of whole numbers",
)

SHARED_KEYS = {
    **dict.fromkeys(("base_url", "protocol", "prompt_style", "language", "effort"), _TEXT),
    **dict.fromkeys(("scale", "temperature", "timeout"), _NUMBER),
    **dict.fromkeys(("attempts", "max_tokens"), _WHOLE),
    **dict.fromkeys(("prompts", "examples"), _PATH),
    "memory": _MEMORY,
    **dict.fromkeys(("until_clear", "scene"), _SWITCH),
}
GRID_KEYS = {
    "stages": _TEXTS,
    **dict.fromkeys(("episodes", "seed", "max_decisions", "jobs"), _WHOLE),
    "max_cost": _NUMBER,
    "limits": _LIMITS,
    **dict.fromkeys(("blank_control", "memory_control", "video"), _SWITCH),
}
_ARM_KEYS = {"model": _TEXT, "name": _TEXT, **SHARED_KEYS}
_TOP_KEYS = {"arms": _TABLES, "models": _TEXTS, **GRID_KEYS, **SHARED_KEYS}
_SYNONYMS = {"arm": "arms", "model": "models", "stage": "stages", "limit": "limits", "blank": "blank_control"}
_DECIMAL = re.compile(r"-?[0-9]{1,18}(\.[0-9]{1,18})?")


@dataclass(frozen=True)
class ArmWish:
    options: dict[str, Any]
    place: str = ""
    """Where in a file it stands, for messages."""


@dataclass(frozen=True)
class Wishes:
    grid: dict[str, Any] = field(default_factory=dict)
    shared: dict[str, Any] = field(default_factory=dict)
    """For every arm that doesn't set its own."""
    arms: tuple[ArmWish, ...] = ()

    @classmethod
    def of(cls, given: Mapping[str, Any], arms: tuple[ArmWish, ...]) -> Self:
        given = {name: value for name, value in given.items() if value is not None}
        grid, shared = (
            {name: given[name] for name in keys if name in given} for keys in (GRID_KEYS, SHARED_KEYS)
        )
        return cls(grid, shared, arms)

    def under(self, flags: "Wishes") -> "Wishes":
        """Flags replace a file's top-level values, and add their models to its arms."""
        return Wishes(self.grid | flags.grid, self.shared | flags.shared, self.arms + flags.arms)


def read_wishes(path: Path) -> Wishes:
    document = parse_toml(read_text(path, "comparison file", MAX_FILE_BYTES), path)
    top = _read_table(document, _TOP_KEYS, str(path), path.parent)
    arms = [ArmWish({"model": _spec(spec, path.parent)}, str(path)) for spec in top.get("models", ())]
    for number, table in enumerate(top.get("arms", ()), 1):
        place = f"arm {number} of {path}"
        options = _read_table(table, _ARM_KEYS, place, path.parent)
        if "model" not in options:
            raise UsageError(f'In {place}, the model is missing. Add a line such as model = "local".')
        arms.append(ArmWish(options | {"model": _spec(options["model"], path.parent)}, place))
    return Wishes.of(top, tuple(arms))


def _read_table(table: dict[str, Any], kinds: dict[str, str], place: str, folder: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = re.sub(r"[- ]", "_", written.strip().lower())
        key = key if key in kinds else _SYNONYMS.get(key, key)
        if key not in kinds:
            raise UsageError(f"In {place}, {one_line(written, 60)!r} is unknown. {_way_out(key, kinds)}")
        if key in values:
            raise UsageError(f"In {place}, {key} is given twice. Remove one.")
        # The message leaves the value out, since it may be a key pasted in the wrong place.
        if (read := _read_value(value, kinds[key], folder)) is None:
            raise UsageError(f"In {place}, {key} must be {kinds[key]}.")
        values[key] = read
    return values


def _way_out(key: str, kinds: dict[str, str]) -> str:
    if key in _TOP_KEYS:
        return "It holds for all arms: move it above the first [[arms]]."
    if key.endswith(("key", "token")) and not key.startswith("max"):
        return "Keys belong in the environment, never in a file: see `mario-llm models`."
    return did_you_mean(key, kinds).strip() or f"The keys are {', '.join(kinds)}."


def _read_value(value: Any, kind: str, folder: Path) -> Any:
    """None if it is of another kind."""
    if kind in (_WHOLE, _NUMBER) and isinstance(value, str) and _DECIMAL.fullmatch(value.strip()):
        value = float(value) if "." in value else int(value)
    match value:
        case bool():
            return value if kind in (_SWITCH, _MEMORY) else None
        case int() if kind in (_WHOLE, _NUMBER):
            return value
        case float() if kind == _NUMBER or (kind == _WHOLE and value.is_integer()):
            return value if kind == _NUMBER else int(value)
        case str() if kind in (_PATH, _MEMORY):
            return _beside(value, folder) if value.strip() and "\0" not in value else None
        case str() if kind in (_TEXT, _TEXTS):
            return value if kind == _TEXT else [value]
        case list() if kind in (_TEXTS, _TABLES):
            return value if all(isinstance(item, str if kind == _TEXTS else dict) for item in value) else None
        case dict() if kind == _TABLES:
            return [value]
        case dict() if kind == _LIMITS:
            return value if all(type(limit) is int for limit in value.values()) else None
    return None


def _spec(spec: str, folder: Path) -> str:
    kind, _, rest = spec.strip().partition("/")
    if kind.lower() == "hf" and is_folder(rest) and "\0" not in rest:
        return f"hf/{_beside(rest, folder.absolute())}"
    return f"moves/{_beside(rest, folder)}" if kind.lower() == "moves" and rest and "\0" not in rest else spec


def _beside(path: str, folder: Path) -> str:
    """A file written on Windows must work elsewhere too."""
    return str(folder / as_path(path.strip().replace("\\", "/")))
