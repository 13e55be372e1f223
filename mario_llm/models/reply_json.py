"""Find the JSON object in what a model wrote. Nothing is ever repaired."""

import json
import math
import re
from collections.abc import Collection
from typing import Any

from mario_llm.base.files import lower_keys

MAX_REPLY_CHARACTERS = 1_000_000
MAX_DEPTH = 32
# Each false start may cost a pass over the text, so bounding them keeps the time linear.
MAX_FALSE_STARTS = 200

_THINKING_TAG = r"(?:think|thinking|thought|reasoning)"
_THINKING_END = re.compile(rf"</{_THINKING_TAG}>", re.IGNORECASE)
_LANDMARK = re.compile(
    rf'(?P<object>\{{\s*+["}}])|(?P<thinking><{_THINKING_TAG}>)|{_THINKING_END.pattern}', re.IGNORECASE
)
_TOO_DEEP = f"its JSON nests deeper than {MAX_DEPTH} levels"


class InvalidReply(Exception):
    """The model's fault. The message is shown to it when it is asked again."""


def read_object(text: str, expected_keys: Collection[str]) -> dict[str, Any]:
    """The object outside any thinking that has most of the expected keys, with its keys in lower case.

    Of equals the last one wins, since a model that corrects itself does so afterwards.
    """
    if not text.strip():
        raise InvalidReply("it is empty")
    if len(text) > MAX_REPLY_CHARACTERS:
        raise InvalidReply(f"it is longer than {MAX_REPLY_CHARACTERS:,} characters")
    expected = {key.lower() for key in expected_keys}
    objects = [_unwrapped(lower_keys(found), expected) for found in _objects(text)]
    best = sorted(objects, key=lambda found: (len(expected & found.keys()), bool(found)))[-1]
    if _is_too_deep(best):
        raise InvalidReply(_TOO_DEEP)
    return best


def _finite(literal: str) -> float:
    if not math.isfinite(number := float(literal)):
        raise ValueError(literal)
    return number


# Not strict, because models put real line breaks into strings.
_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)


def _objects(text: str) -> list[dict[str, Any]]:
    """The outermost objects that are not inside thinking. Raises rather than return none."""
    objects: list[dict[str, Any]] = []
    problem, spoiled = "", False
    position = false_starts = 0
    while landmark := _LANDMARK.search(text, position):
        position = landmark.end()
        if landmark["thinking"]:
            end = _THINKING_END.search(text, position)
            position = end.end() if end else len(text)
        elif not landmark["object"]:
            # Some chat templates open the thinking themselves, so all before a lone end tag was a draft.
            objects, problem, spoiled = [], "", False
        else:
            try:
                found, position = _DECODER.raw_decode(text, landmark.start())
            except (ValueError, RecursionError) as error:
                false_starts += 1
                if false_starts > MAX_FALSE_STARTS:
                    raise InvalidReply("it holds too much broken JSON") from None
                position, problem, spoils = _after_false_start(text, position, error)
                spoiled = spoiled or spoils
            else:
                objects.append(found)
    if spoiled or not objects:
        raise InvalidReply(problem or "it holds no JSON object")
    return objects


def _after_false_start(text: str, start: int, error: Exception) -> tuple[int, str, bool]:
    """Where to go on, what was wrong, and whether that rules out the other objects as the answer."""
    if isinstance(error, RecursionError):
        return start, _TOO_DEEP, True
    if not isinstance(error, json.JSONDecodeError):
        return start, "its JSON holds a number that is out of range", True
    # A draft's open string can swallow the end of the thinking.
    if end := _THINKING_END.search(text, start, error.pos):
        return end.start(), "", False
    position = max(start, error.pos)
    if error.msg.startswith("Unterminated") or text.find("}", position) < 0:
        return position, "its JSON is cut off", True
    return position, f"its JSON is broken ({error.msg.removesuffix(' at')})", False


def _unwrapped(found: dict[str, Any], expected: set[str]) -> dict[str, Any]:
    """The inside of a wrapper such as `{"response": {...}}`."""
    if len(found) == 1 and not expected & found.keys():
        (inner,) = found.values()
        if isinstance(inner, dict) and expected & lower_keys(inner).keys():
            return lower_keys(inner)
    return found


def _is_too_deep(value: Any, room: int = MAX_DEPTH) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return room == 0 or any(_is_too_deep(item, room - 1) for item in items)
