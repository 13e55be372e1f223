"""Write the page, and word what it says of the town as a whole."""

from pathlib import Path

from mario_llm.base.text import counted, dollars
from mario_llm.report.pages.document import script_json, write_page
from mario_llm.report.town.page.data import page_data
from mario_llm.store.run import Run
from mario_llm.town.history import History
from mario_llm.town.measures import CAVEAT, TownReport, measure

# They share one scope, in this order.
_SCRIPTS = (
    *("data", "parts", "clock", "timeline"),
    *("ground", "camera", "seats", "figures", "bubbles"),
    *("plans", "memories", "panel", "transcript", "news", "ties", "main"),
)
# A stored message may name a server, so it stays out.
_STOPS = {
    "budget": "The town reached its spending cap.",
    "error": "The town was stopped by its model's failures.",
    "interrupted": "The town was interrupted.",
}
_NO_RESULT = "The town was killed, or was still running when this page was written."


def write_town_page(run: Run) -> Path:
    outcome = (run.result() or {}).get("outcome")
    history = History.read(run)
    report = measure(run, history)
    waiting = len(history.waiting_edits)
    return write_page(
        run.path,
        "town.html",
        ["town.css", "town_map.css"],
        ["dom.js", *(f"town/{name}.js" for name in _SCRIPTS)],
        report=report,
        origin=_origin(run, history),
        totals=_totals(report),
        why_unfinished="" if outcome == "finished" else _STOPS.get(str(outcome), _NO_RESULT),
        waiting=counted(waiting, "change") if waiting else "",
        caveat=CAVEAT,
        data=script_json(page_data(run, history, report)),
    )


def _origin(run: Run, history: History) -> str:
    match run.manifest.get("forked_from"):
        case {"run": str(parent), "minute": int(minute)}:
            return f"forked from {parent} at {history.scenario.calendar.short(minute)}"
    return ""


def _totals(report: TownReport) -> list[str]:
    return [
        counted(report.residents, "resident"),
        f"{round(report.hours, 2):g} h",
        counted(report.conversations, "conversation"),
        *([f"{counted(report.edits, 'change')} from outside"] if report.edits else []),
        counted(report.calls, "call"),
        counted(report.tokens, "token"),
        dollars(report.cost_usd),
        f"{counted(report.fallbacks, 'fallback')} ({report.fallback_rate:.1%})",
    ]
