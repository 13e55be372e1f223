"""The `mario-llm` command: its subcommands, and how an error ends it."""

import io
import sys
from dataclasses import asdict
from typing import Annotated, NoReturn

import typer

import mario_llm
from mario_llm.cli import compare, memory, options, play, town
from mario_llm.cli import options as output
from mario_llm.cli import play as video
from mario_llm.cli import play as view
from mario_llm.cli.options import Debug, Json
from mario_llm.core.errors import MarioError, UsageError
from mario_llm.core.text import one_line

# § `models`.

_OTHER_PLAYERS = """baselines: never see the screen
  blind/random  blind/run  blind/hop
moves: presses the [action, frames] pairs of a file
  moves/FILE.json"""


def models(as_json: options.Json = False, debug: options.Debug = False) -> None:
    """List the providers, suggested models, and which keys are set."""
    providers = mario_llm.list_models()
    lines = []
    for info in providers:
        key = (
            f"{info.key_variable} is {'set' if info.key_set else 'not set'}"
            if info.key_variable
            else "no key"
        )
        lines.append(f"{info.provider}: {', '.join(filter(None, (key, info.address)))}")
        lines.extend(f"  {line}" for line in ("  ".join(info.suggested), info.note) if line)
    output.show([asdict(info) for info in providers], "\n".join([*lines, _OTHER_PLAYERS]))


# § The `mario-llm` command: its subcommands, and how an error ends it.

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(play.play)
app.command()(play.resume)
app.command()(compare.compare)
app.command()(video.video)
app.command()(view.view)
app.command()(models)
app.command()(memory.correct)
app.add_typer(memory.app, name="memory")
app.add_typer(town.app, name="town")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Watch, teach and compare vision language models playing Super Mario Bros."""
    if version:
        from importlib import metadata

        output.show(metadata.version("mario-llm"), f"mario-llm {metadata.version('mario-llm')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        output.write(context.get_help())


def main(arguments: list[str] | None = None) -> NoReturn:
    arguments = sys.argv[1:] if arguments is None else arguments
    flags = arguments[: arguments.index("--")] if "--" in arguments else arguments
    output.mode.json = "--json" in flags
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        command = typer.main.get_command(app)
        sys.exit(command.main(arguments, "mario-llm", standalone_mode=False, windows_expand_args=False))
    except (KeyboardInterrupt, typer.Abort):
        _fail("Interrupted.", 130)
    except Exception as error:  # noqa: BLE001 (a traceback appears only with --debug)
        if "--debug" in flags:
            import traceback

            traceback.print_exc()
        _fail(*_explain(error))


def _explain(error: Exception) -> tuple[str, int]:
    if isinstance(error, MarioError):
        return str(error), 2 if isinstance(error, UsageError) else 1
    # An error of typer's parser, whose classes are private.
    if format_message := getattr(error, "format_message", None):
        return f"{one_line(format_message()).rstrip('.')}. See --help.".replace("?.", "?"), 2
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}{f': {error.filename}' if error.filename else ''}.", 1
    return f"Unexpected {type(error).__name__}: {one_line(str(error), 200)}\n--debug shows where.", 1


def _fail(message: str, exit_code: int) -> NoReturn:
    lines = "\n".join(map(one_line, message.splitlines()))
    sys.stderr.write(f"{lines}\n" if exit_code == 130 else f"Error: {lines}\n")
    if output.mode.json:
        output.show({"error": lines}, "")
    sys.exit(exit_code)
