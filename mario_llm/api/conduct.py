"""Play what a comparison's directory still lacks, and write its reports."""

from dataclasses import replace
from pathlib import Path

from mario_llm.api.compare_result import CompareResult, Outcome
from mario_llm.api.interruption import Interrupted
from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Notice
from mario_llm.base.text import counted
from mario_llm.bench.episodes import finished_result
from mario_llm.bench.estimate import call_price_usd, is_paid
from mario_llm.bench.inputs import Inputs
from mario_llm.bench.layout import CONTENDERS, Comparison, Slot
from mario_llm.bench.machine import Venue
from mario_llm.bench.schedule import Schedule
from mario_llm.bench.summary import Summary, summarise
from mario_llm.bench.supervisor import Supervisor
from mario_llm.report.table_files import write_tables
from mario_llm.store.run import Run, RunWriter


class NothingAnswered(UsageError):
    """Every model refused its first call, so the comparison holds nothing worth keeping."""


def unplayed(run: Run, comparison: Comparison) -> list[Slot]:
    return [slot for slot in comparison.slots() if finished_result(run.path, slot) is None]


def conduct(
    run: RunWriter, venue: Venue, on_event: Listener, is_new: bool = False, wants_video: bool = True
) -> CompareResult:
    comparison = Comparison.of(run)
    slots, grid = unplayed(run, comparison), comparison.settings
    arms = {slot.arm.folder: slot.arm for slot in slots}
    inputs = {folder: Inputs.load(run, folder) for folder in arms}
    prices = {folder: call_price_usd(arm, inputs[folder]) for folder, arm in arms.items() if is_paid(arm)}
    supervisor = Supervisor(run, grid.max_cost, prices)
    if not is_new:
        supervisor.proven |= {slot.arm.folder for slot in comparison.slots() if _has_a_reply(run, slot)}
    schedule = Schedule(run, grid, slots, inputs, venue, supervisor)
    if slots:
        run.clear_result()
        on_event(
            Notice(f"Playing {counted(len(slots), 'episode')} of {counted(len(arms), 'arm')}, in {run.path}")
        )
    models = [arm for arm in arms.values() if arm.role in CONTENDERS]

    def is_hopeless() -> bool:
        halted = all(supervisor.status(arm).kind == "error" for arm in models)
        return is_new and halted and bool(supervisor.refusals) and not supervisor.proven

    schedule.play(on_event, is_hopeless)
    if is_hopeless():
        raise NothingAnswered(next(iter(supervisor.refusals.values())))
    result = _result(summarise(run), supervisor)
    try:
        result = replace(result, files=_write_reports(result, with_plots=result.outcome != "interrupted"))
        run.write_result(
            {key: value for key, value in result.to_json().items() if key not in ("run", "files")}
        )
        if grid.video and wants_video and result.outcome != "interrupted":
            _write_videos(result, on_event)
    except KeyboardInterrupt:
        result = replace(result, outcome="interrupted")
    if result.outcome == "interrupted":
        raise Interrupted(result)
    return result


def _has_a_reply(run: Run, slot: Slot) -> bool:
    calls = run.path / slot.directory / "calls.jsonl"
    return calls.exists() and calls.stat().st_size > 0


def _result(summary: Summary, supervisor: Supervisor) -> CompareResult:
    outcome: Outcome = "finished"
    reasons = [order.message for order in supervisor.halts]
    if supervisor.interrupted:
        outcome = "interrupted"
    elif supervisor.refusals:
        outcome = "refused"
    elif summary.missing:
        outcome = "budget" if any(order.kind == "budget" for order in supervisor.halts) else "error"
        reasons = reasons or [next(episode.missing for episode in summary.episodes if episode.missing)]
    return CompareResult(**vars(summary), outcome=outcome, message="\n".join(dict.fromkeys(reasons)))


def _write_reports(summary: Summary, with_plots: bool) -> tuple[Path, ...]:
    plots = []
    if with_plots:
        from mario_llm.report.plots import write_plots

        plots = write_plots(summary, summary.run)
    return (*write_tables(summary, summary.run, plots), *plots)


def _write_videos(summary: Summary, on_event: Listener) -> None:
    from mario_llm.report.video.current import current_video

    for episode in summary.episodes:
        folder = summary.run / episode.directory
        if episode.scored and episode.decisions:
            current_video(Run(folder), on_event)
