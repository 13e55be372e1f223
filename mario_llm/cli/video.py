"""`video`."""

from typing import Annotated

import typer

import mario_llm
from mario_llm.base.text import one_line
from mario_llm.cli import options, output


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
