"""`play`, and `resume` of a play."""

import ipaddress
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mario_llm.api.paths import PathLike, as_path, optional_path
from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, ignore
from mario_llm.base.text import one_line
from mario_llm.game.learning.corrections import Coach
from mario_llm.game.plan import make_plan
from mario_llm.game.result import PlayResult, stored_result
from mario_llm.game.runner import Audience, Runner
from mario_llm.game.settings import PlaySettings
from mario_llm.models.specs import open_model
from mario_llm.models.types import Model
from mario_llm.store.run import Run, RunWriter, check_out, reopen_run

VIDEO_FILE = "video.mp4"


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, or a stopped notebook cell. The run is saved, and `result.run` can be resumed."""

    def __init__(self, result: PlayResult) -> None:
        super().__init__(f"Interrupted. Resume {result.run} to go on.")
        self.result = result


def play(
    stage: str = "1-1",
    *,
    model: str = "local",
    base_url: str | None = None,
    protocol: str = "precise",
    prompt_style: str | None = None,
    scale: float | None = None,
    language: str = "English",
    prompts: PathLike | None = None,
    examples: PathLike | None = None,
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

    `coach` is called after each failure, and after any step once `pause` is set. `on_event` is told of
    the run's progress, and with `watch` gets each frame. Bad input raises `UsageError` before any call.
    """
    if coach is not None and not callable(coach):
        raise UsageError("`coach` takes a function from a Pause to a Correction or None.")
    out_path = optional_path(out)
    check_out(out_path)
    plan = make_plan(
        optional_path(prompts),
        optional_path(examples),
        on_event,
        stage=stage,
        model=model,
        base_url=base_url,
        protocol=protocol,
        prompt_style=prompt_style,
        scale=scale,
        language=language,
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
        return _play(run, opened, Audience(on_event, watch, coach, pause), plan.settings.video)


def resume(
    run: PathLike | None = None,
    *,
    max_decisions: int | None = None,
    max_cost: float | None = None,
    max_tokens: int | None = None,
    timeout: float | None = None,
    base_url: str | None = None,
    video: bool = True,
    no_video: bool = False,
    coach: Coach | None = None,
    pause: threading.Event | None = None,
    watch: bool = False,
    on_event: Listener = ignore,
) -> PlayResult:
    """Go on with a run, the latest unless one is named. No logged call is made again."""
    limits = {
        "max_decisions": max_decisions,
        "max_cost": max_cost,
        "max_tokens": max_tokens,
        "timeout": timeout,
        "base_url": base_url,
    }
    changes: dict[str, Any] = {name: value for name, value in limits.items() if value is not None}
    with reopen_run(Run.latest().path if run is None else as_path(run)) as writer:
        settings = PlaySettings.checked(**PlaySettings.of(writer).model_dump() | changes)
        wants_video = settings.video and video and not no_video
        result = stored_result(writer)
        if result is not None and _is_finished(result, settings):
            return _with_video(writer, result, on_event) if wants_video else result
        if base_url is None:
            _refuse_unconfirmed_address(settings, writer.path)
        opened = _open_model(settings, on_event)
        if changes:
            log = writer.journal("changes")
            log.append(f"change/{len(log) + 1}", {"after_step": len(writer.journal("steps")), **changes})
        writer.update_manifest(settings=settings.model_dump())
        return _play(writer, opened, Audience(on_event, watch, coach, pause), wants_video)


def _is_finished(result: PlayResult, settings: PlaySettings) -> bool:
    if result.outcome == "decision_limit":
        return settings.max_decisions is not None and settings.max_decisions <= result.decisions
    return result.scored


def _refuse_unconfirmed_address(settings: PlaySettings, path: Path) -> None:
    """A run may come from someone else, whose address must not get this user's key."""
    if settings.base_url is None:
        return
    try:
        host = urlsplit(settings.base_url).hostname or ""
        is_this_machine = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_this_machine = False
    if not is_this_machine:
        address = one_line(settings.base_url, 200)
        raise UsageError(f"{path} sends its calls to {address}. To confirm that, repeat it as --base-url.")


def _open_model(settings: PlaySettings, on_event: Listener) -> Model | None:
    if not settings.uses_model:
        return None
    return open_model(settings.model, settings.model_options, on_event, needs_vision=True)


def _play(run: RunWriter, model: Model | None, audience: Audience, wants_video: bool) -> PlayResult:
    (run.path / VIDEO_FILE).unlink(missing_ok=True)  # it would show less than the run holds
    try:
        result = Runner(run, model, audience).play()
    finally:
        # An embedded model's memory is better spent on the video.
        if close := getattr(model, "close", None):
            close()
    if result.outcome == "interrupted":
        raise Interrupted(result)
    return _with_video(run, result, audience.on_event) if wants_video else result


def _with_video(run: Run, result: PlayResult, on_event: Listener) -> PlayResult:
    from mario_llm.report.video.render import render_video

    path = run.path / VIDEO_FILE
    if not result.decisions:
        return result
    try:
        return replace(result, video=path if path.exists() else render_video(run, path, on_event=on_event))
    except KeyboardInterrupt:
        raise Interrupted(replace(result, outcome="interrupted")) from None
