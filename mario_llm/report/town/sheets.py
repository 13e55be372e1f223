"""A town's measures as tidy CSV files: one row for each message, tie, answer, knower or resident-day."""

from dataclasses import astuple, fields
from pathlib import Path

from mario_llm.base.files import write_bytes
from mario_llm.report.spreadsheet import csv_bytes
from mario_llm.town.clock import time_of_day
from mario_llm.town.history import History
from mario_llm.town.measures import TownReport
from mario_llm.town.mentions import mentions_news
from mario_llm.town.spending import ResidentDay


def write_sheets(report: TownReport, history: History) -> tuple[Path, ...]:
    calendar = history.scenario.calendar
    topics = {news.name: mentions_news(news) for news in history.scenario.news}

    def when(minute: int) -> str:
        return f"{calendar.date(minute)} {time_of_day(minute)}"

    def news_in(text: str) -> str:
        return "; ".join(name for name, mentions in topics.items() if mentions(text))

    sheets = {
        "messages": csv_bytes(
            ("time", "conversation", "place", "speaker", "listener", "text", "news"),
            (
                (
                    when(m),
                    f"talk {line.talk}",
                    line.place,
                    line.speaker,
                    line.listener,
                    line.text,
                    news_in(line.text),
                )
                for m, line in history.lines
            ),
        ),
        "ties": csv_bytes(
            ("resident_a", "resident_b", "since", "from_the_start", "conversations", "messages"),
            ((*t.people, when(t.minute), t.from_the_start, t.conversations, t.lines) for t in report.ties),
        ),
        "interviews": csv_bytes(
            ("time", "resident", "question", "answer", "news", "says_they_know"),
            (
                (when(a.minute), a.resident, a.question, a.answer, a.news, a.says_they_know)
                for a in history.answers
            ),
        ),
        "news": csv_bytes(
            ("news", "resident", "since", "how", "through", "evidence"),
            (
                (news.name, k.resident, when(k.minute), k.how, k.through, k.evidence)
                for news in report.news
                for k in news.knowers
            ),
        ),
        "density": csv_bytes(
            ("time", "ties", "density"), ((when(d.minute), d.ties, d.density) for d in report.density)
        ),
        "usage": csv_bytes([field.name for field in fields(ResidentDay)], map(astuple, report.resident_days)),
    }
    for name, content in sheets.items():
        write_bytes(report.run / f"{name}.csv", content)
    return tuple(report.run / f"{name}.csv" for name in sheets)
