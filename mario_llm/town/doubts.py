"""What is allowed in a scenario, but would spoil a measurement that is about to be paid for."""

from collections.abc import Iterator

from mario_llm.town.founding import first_texts
from mario_llm.town.mentions import mentions_news
from mario_llm.town.scenario import News, Scenario


def doubts(scenario: Scenario, minutes: int) -> Iterator[str]:
    for news in scenario.news:
        yield from (f"The news {news.name!r} {doubt}" for doubt in _about_news(scenario, news))
    if late := [event.minute for event in scenario.events if event.minute >= scenario.start + minutes]:
        yield f"The event of {scenario.calendar.moment(min(late))} comes after the end of this run."


def _about_news(scenario: Scenario, news: News) -> Iterator[str]:
    mentions = mentions_news(news)
    if not mentions(news.text):
        yield f"is traced by {' and '.join(map(repr, news.keywords))}, which its text lacks. Set keywords."
    knowers = [p.name for p in scenario.residents if any(map(mentions, first_texts(scenario, p)))]
    if others := [name for name in knowers if name not in news.known_by]:
        yield f"counts as known to {others[0]} from the start, whose own description holds its keywords."
    sources = (*(event.text for event in scenario.events), *scenario.first_states.values())
    if not (news.known_by or knowers or any(map(mentions, sources))):
        yield "is known to nobody. Add known_by, or whisper it later."
    if news.gathering and not scenario.place[news.gathering.place].is_open(news.gathering.start):
        yield f"has its gathering at {news.gathering.place}, which is closed at that time."
