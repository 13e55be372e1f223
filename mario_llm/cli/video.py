"""`video`."""

from typing import Annotated

import typer

import mario_llm
from mario_llm.base.text import one_line
from mario_llm.cli import options, output


def video(
    runs: Annotated[
        list[str] | None, typer.Argument(help="Several race side by side. The latest unless given.")
    ] = None,
    out: Annotated[
        str | None, options.flag("--out", "FILE", "An .mp4 or .gif. In the run unless given.")
    ] = None,
    deaths: Annotated[
        bool | None,
        options.flag("--deaths/--no-deaths", None, "Show every death and lesson, or only the best path."),
    ] = None,
    as_json: options.Json = False,
    debug: options.Debug = False,
) -> None:
    """Render a run's video again, with no model call."""
    from mario_llm.cli.display import Display

    with Display() as display:
        path = mario_llm.video(*runs or (), out=out, deaths=deaths, on_event=display)
    output.show({"video": str(path)}, one_line(f"Video: {path}"))
