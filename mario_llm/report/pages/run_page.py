"""The page of one run of `play`."""

from pathlib import Path

from mario_llm.game.actions import Action
from mario_llm.game.protocols import MAX_HOLD
from mario_llm.game.settings import PlaySettings
from mario_llm.game.steps import read_steps, read_taught
from mario_llm.report.pages.calls import describe_call, read_calls, stored_images
from mario_llm.report.pages.decisions import aftermaths, describe_step
from mario_llm.report.pages.document import script_json, write_page
from mario_llm.report.pages.overview import overview
from mario_llm.report.pages.privacy import memory_place
from mario_llm.report.pages.texts import Texts
from mario_llm.report.pages.timeline import timeline_paths
from mario_llm.report.pages.video_track import video_track
from mario_llm.store.run import Run

# They share one scope, in this order.
_SCRIPTS = ("data", "dom", "shell", "calls", "detail", "list", "timeline", "video", "correct", "keys", "main")


def write_run_page(run: Run, episode: str | None = None) -> Path:
    """`episode` names the run's place in a comparison, to which the page then leads back."""
    settings = PlaySettings.of(run)
    # Calls are read last, so that in a run still being played every step finds its own.
    steps, taught, calls = read_steps(run), read_taught(run), read_calls(run)
    texts, images, examples = Texts(), stored_images(run), run.manifest.get("examples")
    followed = aftermaths(steps, taught, calls)
    track = video_track(run, steps, taught)
    data = {
        "steps": [describe_step(step, followed.get(step.number, ()), texts) for step in steps],
        "calls": [describe_call(call, texts, images) for call in calls],
        "beforeAnyStep": followed.get(0, []),
        "examples": len(examples) if isinstance(examples, list) else 0,
        "video": track,
        "memory": memory_place(run.path, settings),
        **texts.to_json(),
    }
    return write_page(
        run.path,
        "run.html",
        ["run.css", "timeline.css", "detail.css"],
        [f"{name}.js" for name in _SCRIPTS],
        run=overview(run, steps, calls),
        step_count=len(steps),
        timeline=timeline_paths(steps, taught),
        video=track,
        actions=[action.word for action in Action],
        max_hold=MAX_HOLD,
        episode=episode,
        data=script_json(data),
    )
