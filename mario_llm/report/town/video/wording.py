"""The video's own words: what it calls a line or a change from outside, and its closing card."""

from PIL import Image

from mario_llm.base.text import counted, dollars
from mario_llm.report.town.video.story import Story
from mario_llm.report.video.cards import TEXT_WIDTH, Paragraph, framed
from mario_llm.report.video.text import bold_to_fit, typeface
from mario_llm.report.video.theme import GOLD, GREEN, MUTED, PALE, WHITE
from mario_llm.town.measures import CAVEAT
from mario_llm.town.scenario import Edit
from mario_llm.town.spread import Spread
from mario_llm.town.state import Line

MOST_NEWS = 3


def title_of(what: Line | Edit) -> str:
    if isinstance(what, Line):
        return f"{what.speaker} → {what.listener}"
    change = f"{what.object} is set to" if what.resident is None else f"a whisper to {what.resident}"
    return f"FROM OUTSIDE · {change}"


def extent(story: Story) -> str:
    return f"{counted(story.report.residents, 'resident')} · {round(story.report.hours, 2):g} h"


def end_card(story: Story, caption: str) -> Image.Image:
    report = story.report
    news: list[Paragraph] = [
        (_spread(spread, report.residents), GREEN, typeface(20), 2) for spread in report.news[:MOST_NEWS]
    ]
    more, ablations = len(report.news) - len(news), len(report.without)
    ties = f"{counted(report.conversations, 'conversation')} · {counted(len(report.ties), 'acquainted pair')}"
    spent = (
        f"{counted(report.calls, 'call')} · {counted(report.tokens, 'token')} · {dollars(report.cost_usd)}"
    )
    return framed(
        GOLD,
        [
            (report.scenario, GOLD, bold_to_fit(report.scenario, TEXT_WIDTH, 48, 28), 1),
            (report.model, WHITE, bold_to_fit(report.model, TEXT_WIDTH, 26, 18), 2),
            (extent(story), WHITE, typeface(22), 1),
            *news,
            (f"and {more} more in `town report`" if more else "", GREEN, typeface(16), 1),
            (ties, PALE, typeface(18), 1),
            (spent, PALE, typeface(18), 1),
            (" · ".join(story.labels[:ablations]), GOLD, typeface(18, bold=True), 2),
            (" · ".join(story.labels[ablations:]), GOLD, typeface(18, bold=True), 2),
            (caption and f"The video {caption}.", PALE, typeface(16), 2),
            (CAVEAT, MUTED, typeface(16), 2),
        ],
    )


def _spread(news: Spread, residents: int) -> str:
    at_first = sum(knower.how == "from the start" for knower in news.knowers)
    words = f"{news.name}: known to {len(news.knowers)} of {residents} ({at_first} at first)"
    if news.invented:
        words += f", invented by {len(news.invented)}"
    if (event := news.attendance) and event.state != "to come":
        words += f"; {sum(name in event.came for name in event.invited)} of {len(event.invited)} invited came"
    return words
