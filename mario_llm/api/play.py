"""A play, as a kind of run: how it starts, goes on and is shown."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mario_llm.api.filming import RACE_FILE, Filming
from mario_llm.core.errors import Interrupted, UsageError
from mario_llm.core.events import Listener, Notice, ignore
from mario_llm.core.files import PathLike, as_path, optional_path, refuse_switch
from mario_llm.core.run import MEMORY_FILE, Run, RunWriter, check_out
from mario_llm.core.settings import listed
from mario_llm.core.text import shell_word
from mario_llm.game.learning.corrections import Coach
from mario_llm.game.learning.memory_file import checked_memory, memory_file
from mario_llm.game.plan import Plan, make_plan
from mario_llm.game.players import kind_of, own_file, player_name
from mario_llm.game.players.agent import AGENT, AbsentAgent
from mario_llm.game.players.base import describe_move
from mario_llm.game.players.own import PlayerFailed, UserPlayer, bring_players, name_players, note_players
from mario_llm.game.result import PlayResult, stored_result
from mario_llm.game.runner import Hooks, Runner, is_finished
from mario_llm.game.settings import PlaySettings
from mario_llm.game.steps import Step, read_steps
from mario_llm.llm.budget import CALLS
from mario_llm.llm.settings import refuse_unconfirmed_address
from mario_llm.llm.specs import open_model
from mario_llm.llm.types import InProcess, Model
from mario_llm.report import cells, wording
from mario_llm.report.pages.document import PAGE_FILE

NOUN = "play"
VARIABLE = "run"
RESUME_FLAGS = PlaySettings.model_fields.keys()
HAS_ARMS = False

_MOST_STEPS_IN_A_CELL = 40


def play(
    stage: str = "1-1",
    *,
    model: str | UserPlayer = "local",
    base_url: str | None = None,
    protocol: str = "precise",
    controller: str = "simple",
    prompt_style: str | None = None,
    scale: float | None = None,
    language: str = "English",
    prompts: PathLike | None = None,
    examples: PathLike | None = None,
    scene: bool = False,
    real_time: bool = False,
    seed: int = 0,
    out: PathLike | None = None,
    video: bool = True,
    no_video: bool = False,
    max_decisions: int | None = None,
    max_cost: float = 1.0,
    timeout: float = 120.0,
    effort: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    memory: PathLike | None = None,
    attempts: int = 1,
    lives: int | None = None,
    until_clear: bool = False,
    coach: Coach | None = None,
    pause: threading.Event | None = None,
    watch: bool = False,
    on_event: Listener = ignore,
) -> PlayResult:
    """Play a stage, or with "all" the whole game, as `mario-llm play` does. The arguments are its flags.

    `model` may also be your own player: a function of an `Observation`, or a class or instance with __call__.
    "own/FILE.py:NAME" imports one.
    `coach` is called after each failure, and after any step once `pause` is set. `on_event` is told of
    the run's progress, and with `watch` gets each frame. Bad input raises `UsageError` before any call.
    """
    given = PlaySettings.among(locals())
    if coach is not None and not callable(coach):
        raise UsageError("`coach` takes a function from a Pause to a Correction or None.")
    (spec,), players = name_players([model])
    out_path = check_out(out)
    given |= {"model": spec, "video": video and not no_video, "coach": coach is not None}
    if memory is not None:
        refuse_switch(memory)
        given["memory"] = str(as_path(memory).resolve())
    plan = make_plan(optional_path(prompts), optional_path(examples), on_event, **given)
    return start(plan, out_path, Hooks(on_event, watch, coach, pause), plan.settings.video, players.get(spec))


def start(
    plan: Plan, out: Path | None, hooks: Hooks, wants_video: bool, own: UserPlayer | None = None
) -> PlayResult:
    spec, opened = plan.settings.model, _open_model(plan.settings, hooks.on_event)
    own = bring_players([spec], {} if own is None else {spec: own}).get(spec)
    with plan.create_run(out) as run:
        note_players(run, [spec])
        if plan.settings.memory is not None:
            run.update_manifest(folder=str(run.path.resolve()))
        return _play(run, opened, hooks, wants_video, own)


def resume(run: RunWriter, changes: dict[str, Any], hooks: Hooks, wants_video: bool) -> PlayResult:
    given = listed(changes.pop("model", None))
    if "memory" in changes:
        _learn_into(run, checked_memory(run, as_path(changes.pop("memory"))), hooks.on_event)
    settings = PlaySettings.of(run).changed(**changes)
    if given and not kind_of(settings.model).needs_code:
        raise UsageError(f"--model is for a comparison, and {run.path} is not one.")
    specs, players = name_players(given)
    others = [spec for spec in specs if player_name(spec) != player_name(settings.model)]
    if others and own_file.names_file(settings.model):
        raise UsageError(
            f"{run.path} was played by {player_name(settings.model)}, and can't go on with "
            f"{player_name(others[0])}. Give that player, or start a new play."
        )
    wants_video = wants_video and settings.video
    result = stored_result(run)
    if result is not None and is_finished(result, settings) and not (hooks.seat and hooks.seat.rewind):
        more = " A higher --max-decisions would go on." * (result.outcome == "decision_limit")
        hooks.on_event(Notice(f"This play is over, so nothing is played again.{more}"))
        return _with_video(run, result, hooks.on_event) if wants_video else result
    named_again = {settings.model: specs[0]} if specs else {}
    players = bring_players([settings.model], players, run, named_again, hooks.on_event)
    if "base_url" not in changes:
        refuse_unconfirmed_address(settings, run.path)
    if settings.memory not in (None, MEMORY_FILE) and (memory := memory_file(run)):
        _learn_into(run, memory, hooks.on_event)
        settings = settings.changed(memory=str(memory))
    opened = _open_model(settings, hooks.on_event)
    if changes:
        run.journal("changes").append_next("change", {"after_step": len(run.journal("steps")), **changes})
    run.update_manifest(settings=settings.model_dump())
    return _play(run, opened, hooks, wants_video, players.get(settings.model))


def _learn_into(run: RunWriter, memory: Path, on_event: Listener) -> None:
    """Notes where the run and its memory lie now, and says so if that is news."""
    folder, stored = str(run.path.resolve()), run.manifest["settings"]
    if (run.manifest.get("folder"), stored.get("memory")) != (folder, str(memory)):
        run.update_manifest(folder=folder, settings=stored | {"memory": str(memory)})
        on_event(Notice(f"The run goes on with the memory {memory}."))


def models(run: Run) -> dict[str, str]:
    return {CALLS: PlaySettings.of(run).model}


def unlogged_calls(run: Run) -> int:
    return 1


def write_video(run: Run, filming: Filming, on_event: Listener) -> Path:
    from mario_llm.report.video.render import VIDEO_FILE, render_race, render_video

    filming.refuse_stages(run)
    if len(filming.racers) == 1:
        out = filming.out or run.path / VIDEO_FILE
        path = render_video(run, out, filming.deaths, on_event, filming.title)
        if path.resolve() == (run.path / VIDEO_FILE).resolve():
            _renew_page(run, on_event)
        return path
    filming.refuse_deaths()
    return render_race(filming.racers, filming.out or run.path / RACE_FILE, on_event, filming.title)


def write_page(run: Run, on_event: Listener) -> Path:
    from mario_llm.report.pages.comparison_page import place_in_comparison
    from mario_llm.report.pages.run_page import render_if_missing, write_run_page

    render_if_missing(run, on_event)
    return write_run_page(run, place_in_comparison(run))


def _renew_page(run: Run, on_event: Listener) -> None:
    """A page holds the video's timing, so one that is there must follow a new video."""
    if (run.path / PAGE_FILE).exists():
        write_page(run, on_event)


def _open_model(settings: PlaySettings, on_event: Listener) -> Model | None:
    if not kind_of(settings.model).calls_model:
        return None
    if kind_of(settings.model) is AGENT:
        return AbsentAgent()
    return open_model(settings.model, settings.model_options, on_event, needs_vision=not settings.scene)


def _play(
    run: RunWriter, model: Model | None, hooks: Hooks, wants_video: bool, own: UserPlayer | None
) -> PlayResult:
    try:
        result = Runner(run, model, hooks, own=own).play()
    except PlayerFailed as error:
        if not run.is_blank() and own_file.names_file(PlaySettings.of(run).model):
            error.args = (f"{error}\nMend it, and go on with: mario-llm resume {shell_word(run.path)}",)
        elif not run.is_blank():
            error.add_note(f"Mend it, and go on with mario_llm.resume({str(run.path)!r}, model=...).")
        raise
    finally:
        # An embedded model's memory is better spent on the video.
        if isinstance(model, InProcess):
            model.close()
    if result.outcome == "interrupted":
        raise Interrupted(result)
    return _with_video(run, result, hooks.on_event) if wants_video else result


def _with_video(run: Run, result: PlayResult, on_event: Listener) -> PlayResult:
    from mario_llm.report.video.render import current_video

    if not result.decisions:
        return result
    try:
        result = replace(result, video=current_video(run, on_event))
        _renew_page(run, on_event)
        return result
    except KeyboardInterrupt:
        raise Interrupted(replace(result, outcome="interrupted")) from None


@cells.shows(PlayResult)
def _cell(result: PlayResult) -> list[str]:
    steps = read_steps(Run(result.run))[: result.decisions]
    return [
        cells.line(wording.headline(result), "title"),
        cells.line(wording.totals(result)),
        cells.line(result.message, "warning"),
        *(cells.line(text, "memory") for text in _corrections_used(steps)),
        cells.video(result.video, f"{result.run.resolve().name}.mp4") if result.video else "",
        cells.folded("The last steps", _step_table(steps[-_MOST_STEPS_IN_A_CELL:])) if steps else "",
        cells.line(f"Run: {result.run}", "quiet"),
    ]


def _corrections_used(steps: Sequence[Step]) -> list[str]:
    first: dict[str, Step] = {}
    for step in steps:
        for memory in step.recalled:
            if memory.kind == "correction" and memory.shown and memory.applies_now:
                first.setdefault(memory.text, step)
    return [
        f"At step {step.number} it was told “{text}”, and pressed {describe_move(step.action, step.frames)}."
        for text, step in first.items()
    ]


def _step_table(steps: Sequence[Step]) -> str:
    rows = (
        (
            str(step.number),
            f"{step.stage} {step.before.x} to {step.after.x}".strip(),
            describe_move(step.action, step.frames),
            wording.why(step),
            (step.ending or "").replace("_", " "),
        )
        for step in steps
    )
    return cells.table("", ("Step", "x", "Move", "Reason", "Ending"), rows)
