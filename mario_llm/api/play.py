"""`play`, and `resume` of a play."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mario_llm.api.interruption import Interrupted
from mario_llm.core.errors import UsageError
from mario_llm.core.events import Listener, ignore
from mario_llm.core.files import PathLike, as_path, optional_path
from mario_llm.core.run import Run, RunWriter, check_out
from mario_llm.game.learning.corrections import Coach
from mario_llm.game.plan import make_plan
from mario_llm.game.players.own import PlayerFailed, UserPlayer, name_players, require_players
from mario_llm.game.result import PlayResult, stored_result
from mario_llm.game.runner import Audience, Runner, is_finished
from mario_llm.game.settings import PlaySettings
from mario_llm.llm.settings import refuse_unconfirmed_address
from mario_llm.llm.specs import open_model
from mario_llm.llm.types import InProcess, Model


def play(
    stage: str = "1-1",
    *,
    model: str | UserPlayer = "local",
    base_url: str | None = None,
    protocol: str = "precise",
    prompt_style: str | None = None,
    scale: float | None = None,
    language: str = "English",
    prompts: PathLike | None = None,
    examples: PathLike | None = None,
    scene: bool = False,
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
    until_clear: bool = False,
    coach: Coach | None = None,
    pause: threading.Event | None = None,
    watch: bool = False,
    on_event: Listener = ignore,
) -> PlayResult:
    """Play a stage, as `mario-llm play` does. The arguments are its flags.

    `model` may also be your own player: a function of an `Observation`, or a class or instance with __call__.
    `coach` is called after each failure, and after any step once `pause` is set. `on_event` is told of
    the run's progress, and with `watch` gets each frame. Bad input raises `UsageError` before any call.
    """
    if coach is not None and not callable(coach):
        raise UsageError("`coach` takes a function from a Pause to a Correction or None.")
    (spec,), players = name_players([model])
    require_players([spec], players)
    out_path = optional_path(out)
    check_out(out_path)
    plan = make_plan(
        optional_path(prompts),
        optional_path(examples),
        on_event,
        stage=stage,
        model=spec,
        base_url=base_url,
        protocol=protocol,
        prompt_style=prompt_style,
        scale=scale,
        language=language,
        scene=scene,
        seed=seed,
        video=video and not no_video,
        max_decisions=max_decisions,
        max_cost=max_cost,
        timeout=timeout,
        effort=effort,
        temperature=temperature,
        max_tokens=max_tokens,
        memory=None if memory is None else str(as_path(memory).resolve()),
        attempts=attempts,
        until_clear=until_clear,
        coach=coach is not None,
    )
    opened = _open_model(plan.settings, on_event)
    with plan.create_run(out_path) as run:
        return _play(
            run, opened, Audience(on_event, watch, coach, pause), plan.settings.video, players.get(spec)
        )


def resume_play(
    run: RunWriter,
    changes: dict[str, Any],
    models: Sequence[str | UserPlayer],
    audience: Audience,
    wants_video: bool,
) -> PlayResult:
    settings = PlaySettings.checked(**PlaySettings.of(run).model_dump() | changes)
    if models and not settings.is_own:
        raise UsageError(f"--model is for a comparison, and {run.path} is not one.")
    _, players = name_players(models)
    wants_video = wants_video and settings.video
    result = stored_result(run)
    if result is not None and is_finished(result, settings):
        return _with_video(run, result, audience.on_event) if wants_video else result
    require_players([settings.model], players, run.path)
    if "base_url" not in changes:
        refuse_unconfirmed_address(settings, run.path)
    opened = _open_model(settings, audience.on_event)
    if changes:
        run.journal("changes").append_next("change", {"after_step": len(run.journal("steps")), **changes})
    run.update_manifest(settings=settings.model_dump())
    return _play(run, opened, audience, wants_video, players.get(settings.model))


def _open_model(settings: PlaySettings, on_event: Listener) -> Model | None:
    if not settings.uses_model:
        return None
    return open_model(settings.model, settings.model_options, on_event, needs_vision=not settings.scene)


def _play(
    run: RunWriter, model: Model | None, audience: Audience, wants_video: bool, own: UserPlayer | None
) -> PlayResult:
    try:
        result = Runner(run, model, audience, own=own).play()
    except PlayerFailed as error:
        if not run.is_blank():
            error.add_note(f"Mend it, and go on with mario_llm.resume({str(run.path)!r}, model=...).")
        raise
    finally:
        # An embedded model's memory is better spent on the video.
        if isinstance(model, InProcess):
            model.close()
    if result.outcome == "interrupted":
        raise Interrupted(result)
    return _with_video(run, result, audience.on_event) if wants_video else result


def _with_video(run: Run, result: PlayResult, on_event: Listener) -> PlayResult:
    from mario_llm.report.video.render import current_video

    if not result.decisions:
        return result
    try:
        return replace(result, video=current_video(run, on_event))
    except KeyboardInterrupt:
        raise Interrupted(replace(result, outcome="interrupted")) from None
