"""A town in a cell: its clock and talk while it runs, its replay, interviews and report."""

from mario_llm.api.view import view
from mario_llm.base.errors import UsageError
from mario_llm.base.text import counted, dollars
from mario_llm.notebook import markup
from mario_llm.notebook.markup import line
from mario_llm.report.town.words import headline, report_lines
from mario_llm.town.estimate import TownEstimate
from mario_llm.town.events import TownTicked
from mario_llm.town.interview import TownAnswer
from mario_llm.town.measures import TownReport
from mario_llm.town.result import TownResult


def clock(tick: TownTicked) -> str:
    figures = f"{tick.time}, {counted(tick.calls, 'call')}, {dollars(tick.cost_usd)}"
    return markup.bar(figures, tick.hours, tick.total_hours)


def happenings(tick: TownTicked) -> list[str]:
    return [
        *(line(f"{name}: {activity} ({place})", "quiet") for name, place, activity in tick.doings),
        *(line(f"{speaker} to {listener}: “{text}”") for speaker, listener, text in tick.said),
    ]


def result(town: TownResult) -> list[str]:
    title, totals = headline(town)
    return [
        line(title, "title"),
        line(f"{totals}. It is {town.time}{'' if town.outcome == 'finished' else ', and unfinished'}."),
        line(town.message, "warning"),
        _replay(town) if town.hours else "",
        line(f"Run: {town.run}", "quiet"),
    ]


def _replay(town: TownResult) -> str:
    try:
        return markup.page(view(town.run, no_open=True), "The replay")
    except UsageError as error:
        return line(f"There is no replay: {error}", "warning")


def estimate(likely: TownEstimate) -> list[str]:
    return [line(str(likely)), *(line(text, "warning") for text in likely.warnings)]


def answer(given: TownAnswer) -> list[str]:
    recalled = (line(text, "memory") for text in given.memories)
    return [
        line(f"{given.resident}, {given.time}: {given.question}", "title"),
        line(f"“{given.answer}”") if given.answer else line(f"No usable reply: {given.problem}", "warning"),
        markup.folded(f"What {given.resident} recalled", *recalled) if given.memories else "",
    ]


def report(measured: TownReport) -> list[str]:
    title, totals, *lines, caveat = filter(None, report_lines(measured))
    return [
        line(title, "title"),
        line(totals),
        *(line(text, "item" if text.startswith(" ") else "title") for text in lines),
        line(caveat, "warning"),
        line(f"In {measured.run}: {', '.join(file.name for file in measured.files)}", "quiet"),
    ]
