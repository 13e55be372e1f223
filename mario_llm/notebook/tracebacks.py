"""Show an error that explains itself without its traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

from mario_llm.base.errors import MarioError
from mario_llm.game.own_player import PlayerFailed


@contextmanager
def short_errors() -> Iterator[None]:
    try:
        yield
    except PlayerFailed:
        raise  # its traceback leads into the user's own code
    except MarioError as error:
        shorten(error, f"{type(error).__name__}: {error}")
        raise


def shorten(error: BaseException, text: str) -> None:
    """IPython shows these lines in place of a traceback."""
    vars(error)["_render_traceback_"] = text.splitlines
