"""A town's results in plain lines."""

import itertools
from collections.abc import Iterator, Sequence

from mario_llm.base.text import counted, dollars, one_line
from mario_llm.town.measures import CAVEAT, TownReport
from mario_llm.town.result import TownResult
from mario_llm.town.spending import ResidentDay
from mario_llm.town.spread import Spread

_DENSITIES_SHOWN = 8
_HOW = {"from the start": "knew from the start", "saw": "saw it on an object", "whisper": "by a whisper"}
_THROUGH = {"told": "told by {}", "saw": "saw {} busy with it"}


def headline(town: TownResult | TownReport) -> list[str]:
    without = f" (without {', '.join(town.without)})" if town.without else ""
    return [
        one_line(
            f"{town.scenario}, {town.model}{without}: {counted(town.residents, 'resident')}, {town.hours:g} h"
        ),
        f"{counted(town.calls, 'call')}, {counted(town.tokens, 'token')}, "
        f"{counted(town.fallbacks, 'fallback')} ({town.fallback_rate:.1%}), {dollars(town.cost_usd)}",
    ]


def report_lines(report: TownReport) -> list[str]:
    lines = headline(report)
    if report.edits:
        lines.append(f"{counted(report.edits, 'change')} from outside: whispers, or objects that were set")
    for news in report.news:
        lines += ["", *_news(news, report.residents)]
    step = -(-len(report.density) // _DENSITIES_SHOWN)
    densities = [*report.density[:-1:step], report.density[-1]]
    lines += ["", f"Acquaintance density, over {counted(report.conversations, 'conversation')}:"]
    lines += (f"  {point.time}  {point.density:.3f} ({counted(point.ties, 'tie')})" for point in densities)
    lines += ["", "For each resident-day, the mean (and the most):"]
    lines += (_day(list(days)) for _, days in itertools.groupby(report.resident_days, lambda day: day.day))
    if report.interview_calls:
        lines.append(
            f"  Interviews: {counted(report.interview_calls, 'call')}, {dollars(report.interview_cost_usd)}"
        )
    return [*lines, "", CAVEAT]


def _news(news: Spread, residents: int) -> Iterator[str]:
    yield one_line(
        f"{news.name}: known to {len(news.knowers)} of {residents}, invented by {len(news.invented)}"
    )
    for knower in news.knowers:
        how = _THROUGH[knower.how].format(knower.through) if knower.through else _HOW[knower.how]
        when = "" if knower.how == "from the start" else f", {knower.time}"
        yield _indented(f"{knower.resident}: {how}{when}")
    for invention in news.invented:
        text = one_line(invention.text, 100)
        yield _indented(f'{invention.resident}: invented it, {invention.time} ({invention.where}): "{text}"')
    if news.asked:
        yield _indented(f"Of {len(news.asked)} who were asked, say they know: {_people(news.say_they_know)}")
    if event := news.attendance:
        came = set(event.came)
        yield _indented(f"{event.place}, {event.time} ({event.state})")
        yield _indented(f"Invited: {_people(event.invited)}")
        yield _indented(f"Accepted: {_people(event.accepted)}")
        if event.state != "to come":
            guests = sum(name in came for name in event.invited)
            yield _indented(f"Came: {_people(event.came)}; {guests} of the {len(event.invited)} invited")


def _day(days: Sequence[ResidentDay]) -> str:
    def spread(values: list[int], noun: str) -> str:
        return f"{sum(values) / len(values):,.1f} {noun} ({max(values):,})"

    costs = [day.cost_usd for day in days]
    cost = None if None in costs else sum(cost or 0.0 for cost in costs) / len(costs)
    return (
        f"  Day {days[0].day} ({days[0].hours:g} h): {spread([day.calls for day in days], 'calls')}, "
        f"{spread([day.tokens for day in days], 'tokens')}, "
        f"{spread([day.fallbacks for day in days], 'fallbacks')}, {dollars(cost)}"
    )


def _people(names: Sequence[str]) -> str:
    return f"{len(names)} ({', '.join(names)})" if names else "nobody"


def _indented(text: str) -> str:
    return f"  {one_line(text)}"
