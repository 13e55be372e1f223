"""Errors whose message is for the user: one or two lines with the cause and the way out."""

import difflib
from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from mario_llm.base.text import one_line


class MarioError(Exception):
    """The base of every error that mario-llm raises on purpose."""


class UsageError(MarioError):
    """Bad usage, input or set-up. The command exits with 2."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, with a leading space, or nothing."""
    nearest = difflib.get_close_matches(word.lower(), list(choices), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def first_problem(error: ValidationError) -> tuple[str, str]:
    """The field and the complaint of a validation error, fit for one line."""
    problem = error.errors()[0]
    return ".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")


def bad_flag(error: ValidationError, values: Mapping[str, object], **flags: str) -> UsageError:
    """For settings whose fields are named as their flags, apart from those in `flags`."""
    field, problem = first_problem(error)
    name = field.partition(".")[0]
    flag = flags.get(name, name.replace("_", "-"))
    return UsageError(f"--{flag} can't be {one_line(repr(values.get(name)), 60)}. {problem}.")
