"""`view`."""

from typing import Annotated

import typer

import mario_llm
from mario_llm.base.text import one_line
from mario_llm.cli import options, output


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
