"""A play and its moves in plain words, for a terminal or a notebook."""

from typing import TYPE_CHECKING

from mario_llm.core.text import counted, dollars, one_line

if TYPE_CHECKING:
    from mario_llm.game.result import Learned, Moved, PlayResult, Started
    from mario_llm.game.steps import Step


def heading(play: "Started | PlayResult") -> str:
    return f"{play.stage}, {play.model} ({', '.join(play.labels)})"


def headline(result: "PlayResult") -> str:
    far = f"x={result.x}" if result.progress is None else f"{result.progress:g}% (x={result.x})"
    outcome = result.outcome.replace("_", " ") + ("" if result.scored else ", not scored,")
    return f"{heading(result)}: {outcome} at {far}"


def totals(result: "PlayResult") -> str:
    counts = [counted(result.decisions, "decision"), counted(result.deaths, "death")]
    if result.attempts > 1:
        counts.insert(0, f"best of {result.attempts} attempts")
    if result.rewinds:
        counts.append(counted(result.rewinds, "rewind"))
    if result.calls:
        tokens = counted(result.input_tokens + result.output_tokens, "token")
        latency = f"{result.model_seconds / result.calls:.1f} s each"
        counts.append(
            f"{counted(result.calls, 'call')} ({result.invalid_replies} invalid, {latency}, {tokens})"
        )
    return ", ".join([*counts, dollars(result.cost_usd)])


def reach(moved: "Moved") -> str:
    return f"x={moved.x}" if moved.progress is None else f"{moved.progress:g}%"


def move(moved: "Moved") -> str:
    return f"{moved.action} for {moved.frames} frames"


def why(moved: "Moved | Step") -> str:
    return f"no valid reply ({moved.invalid})" if moved.invalid else one_line(moved.reason, 300) or "-"


def learned(event: "Learned") -> str:
    return f"{event.kind.capitalize()}: {event.text}"
