"""Make a model's times add up: a plan covers its stretch with no gap and no overlap."""

import itertools
from collections.abc import Sequence

from mario_llm.town.clock import HOUR, TICK, on_tick
from mario_llm.town.state import Part, after, before

_TIME_TO_GET_THERE = 15
_SHORTEST_LAST_HOUR = 20


def in_order(parts: Sequence[Part], start: int, end: int) -> tuple[Part, ...]:
    """Only the parts' starts count. Each lasts until the next, and the first begins at `start`."""
    ordered = sorted(parts, key=lambda part: part.start)
    by_start = {max(part.start, start): part for part in ordered if part.start < end} or {start: ordered[0]}
    borders = itertools.pairwise([start, *list(by_start)[1:], end])
    return tuple(
        part.model_copy(update={"start": begins, "end": ends})
        for part, (begins, ends) in zip(by_start.values(), borders, strict=True)
    )


def spliced(parts: Sequence[Part], new: Part) -> tuple[Part, ...]:
    """With `new` in place of whatever it overlaps. A part that ended before it is drawn out to meet it."""
    earlier = before(parts, new.start)
    if earlier:
        earlier = (*earlier[:-1], earlier[-1].model_copy(update={"end": new.start}))
    return (*earlier, new, *after(parts, new.end))


def with_the_way_there(appointment: Part, now: int) -> Part:
    return appointment.model_copy(update={"start": max(appointment.start - _TIME_TO_GET_THERE, now)})


def hour_borders(start: int, end: int, most_hours: int) -> list[int]:
    """A short rest joins the hour before it."""
    return [start, *range(start + HOUR, end - _SHORTEST_LAST_HOUR + 1, HOUR), end][: most_hours + 1]


def scaled_borders(lengths: Sequence[int], start: int, end: int) -> list[int]:
    """For spans of these relative lengths, each at least a tick long. There must be room for them."""
    borders = [start]
    for number, done in enumerate(itertools.accumulate(lengths), 1):
        wanted = start + on_tick((end - start) * done / sum(lengths))
        borders.append(min(max(wanted, borders[-1] + TICK), end - (len(lengths) - number) * TICK))
    return borders
