"""The two protocols: what a player senses, and what a move means."""

import re
from dataclasses import dataclass
from enum import IntEnum

MAX_HOLD = 40
CLASSIC_HOLD = 11
HISTORY_MOVES = 4
STUCK_FRAMES = 600
INVALID_HOLD = 11
MAX_INVALID_IN_A_ROW = 3


@dataclass(frozen=True)
class Protocol:
    default_scale: float
    fixed_hold: int | None
    """None if the player chooses the hold. Then an action with A is one whole jump."""
    senses: tuple[str, ...]


PROTOCOLS = {
    "precise": Protocol(2, None, ("frame", "earlier frame", "jump table", "own motion", "history")),
    "classic": Protocol(1, CLASSIC_HOLD, ("frame",)),
}


# § The seven button combinations, and the ways to name them.


class Action(IntEnum):
    """SIMPLE_MOVEMENT, in its order."""

    NOOP = 0
    RIGHT = 1
    JUMP_RIGHT = 2
    RUN_RIGHT = 3
    RUN_JUMP_RIGHT = 4
    JUMP = 5
    LEFT = 6

    @property
    def word(self) -> str:
        return self.name.lower().replace("_", " ")

    @property
    def buttons(self) -> frozenset[str]:
        return _BUTTONS[self]

    @property
    def jumps(self) -> bool:
        return "A" in self.buttons

    @property
    def without_jump(self) -> "Action":
        return _BY_BUTTONS[self.buttons - {"A"}]


@dataclass(frozen=True)
class Move:
    action: Action
    frames: int

    def __str__(self) -> str:
        return f"{self.action.word} for {self.frames} frames"


_BUTTONS = {
    Action.NOOP: frozenset[str](),
    Action.RIGHT: frozenset({"right"}),
    Action.JUMP_RIGHT: frozenset({"right", "A"}),
    Action.RUN_RIGHT: frozenset({"right", "B"}),
    Action.RUN_JUMP_RIGHT: frozenset({"right", "A", "B"}),
    Action.JUMP: frozenset({"A"}),
    Action.LEFT: frozenset({"left"}),
}
_BY_BUTTONS = {buttons: action for action, buttons in _BUTTONS.items()}
_BUTTON_OF_WORD = {"right": "right", "left": "left", "a": "A", "jump": "A", "b": "B", "run": "B"}
_NOOP_WORDS = (["noop"], ["no", "op"], ["wait"])
_FILLERS = {"and", "walk"}
_MAX_NAME_LENGTH = 100

ACTION_WORDS = ", ".join(action.word for action in Action)


def parse_action(name: object) -> Action | None:
    """An action from its word, its number or its buttons, in any case and order."""
    if isinstance(name, list) and all(isinstance(button, str) for button in name):
        name = " ".join(name)
    if (number := whole_number(name)) is not None:
        return Action(number) if 0 <= number < len(Action) else None
    if not isinstance(name, str) or len(name) > _MAX_NAME_LENGTH:
        return None
    words = [word for word in re.findall(r"[^\W_]+", name.lower()) if word not in _FILLERS]
    if words in _NOOP_WORDS:
        return Action.NOOP
    if not words or not all(word in _BUTTON_OF_WORD for word in words):
        return None
    return _BY_BUTTONS.get(frozenset(_BUTTON_OF_WORD[word] for word in words))


def whole_number(value: object) -> int | None:
    """4, 4.0 and "4" are all four; true is not a number."""
    if isinstance(value, str):
        return int(value) if re.fullmatch(r"\s*[-+]?\d{1,12}\s*", value) else None
    if isinstance(value, int | float) and not isinstance(value, bool) and value.is_integer():
        return int(value)
    return None
