"""The chart of a run: how far along Mario was at each decision, as a few SVG paths whatever its length."""

from collections.abc import Iterable, Sequence

from mario_llm.game.steps import Step, Taught

_HEIGHT = 100
_MARGIN = 10


def timeline_paths(steps: Sequence[Step], taught: Sequence[Taught]) -> dict[str, str]:
    """By kind of mark, for those that the run has. Step n spans x from n - 1 to n."""
    furthest = max([1, *(step.after.distance for step in steps)])

    def y(distance: int) -> str:
        return f"{_HEIGHT - _MARGIN - (_HEIGHT - 2 * _MARGIN) * max(distance, 0) / furthest:.1f}"

    def dots(*endings: str) -> str:
        ended = (step for step in steps if step.ending in endings)
        return "".join(f"M{step.number},{y(step.after.distance)}h0" for step in ended)

    def rules(starting: Iterable[Step]) -> str:
        return "".join(f"M{step.number - 1},0V{_HEIGHT}" for step in starting)

    def stretch(step: Step) -> str:
        is_unbroken = step.parent and step.parent == step.number - 1
        start = "" if is_unbroken else f"M{step.number - 1},{y(step.before.distance)}"
        return f"{start}L{step.number},{y(step.after.distance)}"

    def ticks(numbers: Iterable[int], top: int) -> str:
        return "".join(f"M{number - 0.5},{top}v{_MARGIN}" for number in numbers)

    paths = {
        "attempt": rules(step for step in steps[1:] if step.attempt != steps[step.number - 2].attempt),
        "rewind": rules(step for step in steps if step.rewound),
        "distance": "".join(map(stretch, steps)),
        "learned": ticks(sorted({note.step for note in taught}), _HEIGHT - _MARGIN),
        "invalid": ticks((step.number for step in steps if step.invalid), 0),
        "stopped": dots("stuck", "timed_out", "invalid_replies"),
        "death": dots("died"),
        "clear": dots("cleared"),
    }
    return {kind: path for kind, path in paths.items() if path}
