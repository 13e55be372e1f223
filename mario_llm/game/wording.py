"""Put the game's facts into the words that prompt templates receive."""

from mario_llm.game.actions import Action
from mario_llm.game.emulator import Position
from mario_llm.game.steps import Recalled, Step

FAILURES = {"died": "died", "stuck": "got stuck", "timed_out": "ran out of time"}
_FOOTINGS = {"ground": "on the ground", "air": "in the air", "water": "in the water"}
_SOURCES = {"correction": "The user's correction", "lesson": "Your lesson", "advice": "General advice"}


def motion(position: Position) -> str:
    if position.speed == 0:
        return f"{_FOOTINGS[position.footing]}, not moving sideways"
    way = "right" if position.speed > 0 else "left"
    return f"{_FOOTINGS[position.footing]}, moving {way} at {abs(position.speed):.1f} px a frame"


def move(action: Action, frames: int | None) -> str:
    return f"{action.word} for {frames} frames" if frames else action.word


def move_and_result(step: Step) -> str:
    if step.before.area != step.after.area:
        return f"{move(step.action, step.frames)}: entered a new area"
    across, up = step.after.x - step.before.x, step.after.y - step.before.y
    result = f"went {abs(across)} px {'right' if across > 0 else 'left'}" if across else "got no further"
    if up:
        result += f", {abs(up)} px {'up' if up > 0 else 'down'}"
    return f"{move(step.action, step.frames)}: {result}, ended {_FOOTINGS[step.after.footing]}"


def memory(recalled: Recalled, with_hold: bool) -> str:
    source = "A lesson that was followed and failed" if recalled.failed else _SOURCES[recalled.kind]
    if recalled.ahead is not None:
        source += f", for {recalled.ahead} px further on" if recalled.ahead else ", for here"
    if recalled.action is None:
        return f"{source}: {recalled.text}"
    advised = move(recalled.action, recalled.frames if with_hold else None)
    return f"{source}: {recalled.text} ({'It pressed' if recalled.failed else 'Press'} {advised}.)"


def hint(best: Recalled, with_hold: bool) -> str:
    if best.action is None:
        return best.text
    press = f"press {move(best.action, best.frames if with_hold else None)}."
    return f"{best.text} So {press}" if best.kind == "correction" else press
