"""`play` and `resume`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mario_llm
from mario_llm.cli import options, town
from mario_llm.cli import options as output
from mario_llm.cli.options import call_twin, flag
from mario_llm.core.errors import UsageError
from mario_llm.core.text import one_line
from mario_llm.report import wording

if TYPE_CHECKING:
    from mario_llm.game.result import PlayResult


_LOCAL = ["local"]


def play(
    stage: Annotated[str, typer.Argument(help="1-1 to 8-4, or lost:1-1 to lost:4-4.")] = "1-1",
    # A list, or the parser would silently keep the last of two.
    model: Annotated[
        list[str], flag("--model", "SPEC", "Who plays. `mario-llm models` lists them.")
    ] = _LOCAL,
    base_url: options.BaseUrl = None,
    protocol: options.Protocol = "precise",
    prompt_style: options.PromptStyle = None,
    scale: options.Scale = None,
    language: options.Language = "English",
    prompts: options.Prompts = None,
    examples: options.Examples = None,
    scene: Annotated[bool, options.SCENE] = False,
    seed: options.Seed = 0,
    out: options.Out = None,
    no_video: options.NoVideo = False,
    max_decisions: options.MaxDecisions = None,
    max_cost: options.MaxCost = 1.0,
    timeout: options.Timeout = 120.0,
    effort: options.Effort = None,
    temperature: options.Temperature = None,
    max_tokens: options.MaxTokens = None,
    memory: Annotated[
        str | None, flag("--memory", "FILE", "Recall from this memory, and learn into it.")
    ] = None,
    attempts: Annotated[int, flag("--attempts", "N", "Start the stage afresh this many times.")] = 1,
    until_clear: Annotated[
        bool, flag("--until-clear", None, "After a failure, learn and rewind, until the flag or a limit.")
    ] = False,
    coach: Annotated[bool, flag("--coach", None, "Take a correction after a death, or on Enter.")] = False,
    watch: options.Watch = False,
    as_json: options.Json = False,
    debug: options.Debug = False,
) -> None:
    """Play a stage, and make a video of it."""
    if len(model) > 1:
        raise UsageError("`play` takes one --model. To set several against each other, use `compare`.")
    _follow(mario_llm.play, {**locals(), "model": model[0]})


def resume(
    run: Annotated[str | None, typer.Argument(help="A run directory. The latest unless given.")] = None,
    max_decisions: options.MaxDecisions = None,
    max_cost: Annotated[float | None, flag("--max-cost", "USD", "A new total over the whole run.")] = None,
    max_tokens: options.MaxTokens = None,
    timeout: Annotated[float | None, flag("--timeout", "SECONDS", "For each call.")] = None,
    base_url: Annotated[
        list[str] | None, flag("--base-url", "URL", "Confirms the run's address, or replaces it.")
    ] = None,
    episodes: Annotated[
        int | None, flag("--episodes", "N", "A comparison's new total on each stage.")
    ] = None,
    model: Annotated[list[str] | None, flag("--model", "SPEC", "Add a model to a comparison.")] = None,
    hours: Annotated[float | None, flag("--hours", "N", "Run a town so many hours further.")] = None,
    jobs: Annotated[
        int | None, flag("--jobs", "N", "A comparison's episodes, or a town's calls, at once.")
    ] = None,
    limit: options.Limit = None,
    scheduler: options.Scheduler = None,
    no_video: options.NoVideo = False,
    watch: options.Watch = False,
    as_json: options.Json = False,
    debug: options.Debug = False,
) -> None:
    """Go on with a run. No finished call is paid for twice."""
    flags = {**locals(), "limit": options.read_limits(limit)}
    from mario_llm.api.arguments import open_run

    kind = open_run(run).manifest.get("kind")
    if kind == "town":
        town.follow(mario_llm.resume, flags)
    elif kind == "compare":
        from mario_llm.cli.scoreboard import follow

        follow(mario_llm.resume, flags)
    else:
        _follow(mario_llm.resume, flags | {"coach": True})


def _follow(twin: Callable[..., Any], flags: dict[str, Any]) -> None:
    from mario_llm.cli.display import Display, TerminalCoach

    with Display(flags["watch"]) as display:
        coach = TerminalCoach(display)
        flags |= {"coach": coach if flags["coach"] else None, "watch": display.shows_game}
        result = call_twin(twin, flags, pause=coach.pause, on_event=coach.on_event)
    for line in filter(None, (result.message, _way_on(result))):
        display.say(line)
    output.show(result.to_json(), _summary(result))
    raise typer.Exit(output.exit_code(result.outcome))


def _summary(result: "PlayResult") -> str:
    lines = [
        wording.headline(result),
        wording.totals(result),
        f"Run: {result.run}",
        f"Video: {result.video}" if result.video else "",
    ]
    return "\n".join(one_line(line) for line in lines if line)


def _way_on(result: "PlayResult") -> str:
    command = f"To go on: {output.resume_command(result.run, result.outcome, result.cost_usd)}"
    if result.outcome == "decision_limit":
        return f"{command} --max-decisions {2 * result.decisions + 100}"
    return "" if result.scored else command


# § `video`.


def video(
    runs: Annotated[
        list[str] | None,
        typer.Argument(help="A play or a town, the latest unless given. Several plays race side by side."),
    ] = None,
    out: Annotated[
        str | None, options.flag("--out", "FILE", "An .mp4 or .gif. In the run unless given.")
    ] = None,
    deaths: Annotated[
        bool | None,
        options.flag("--deaths/--no-deaths", None, "A play's every death and lesson, or its best path."),
    ] = None,
    as_json: options.Json = False,
    debug: options.Debug = False,
) -> None:
    """Render the video of a play or a town, with no model call."""
    from mario_llm.cli.display import Display

    with Display() as display:
        path = mario_llm.video(*runs or (), out=out, deaths=deaths, on_event=display)
    output.show({"video": str(path)}, one_line(f"Video: {path}"))


# § `view`.


def view(
    run: Annotated[
        str | None, typer.Argument(help="A play, comparison or town. The latest unless given.")
    ] = None,
    no_open: Annotated[bool, options.flag("--no-open", None, "Write the page, and open no browser.")] = False,
    as_json: options.Json = False,
    debug: options.Debug = False,
) -> None:
    """Write a page with every decision of a play, or a town's replay, and open it."""
    from mario_llm.cli.display import Display

    with Display() as display:
        page = mario_llm.view(run, no_open=no_open, on_event=display)
    output.show({"run": str(page.parent), "page": str(page)}, one_line(f"Page: {page}"))
