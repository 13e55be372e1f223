"""`Notebook`: the API as a notebook's cells use it."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import mario_llm
from mario_llm.api.comparison import CompareResult
from mario_llm.api.memory import Note
from mario_llm.api.paths import PathLike, as_path
from mario_llm.api.resume import listed_models
from mario_llm.base.display import Displayable
from mario_llm.base.errors import MarioError, UsageError
from mario_llm.base.events import Event, ignore
from mario_llm.base.text import dollars
from mario_llm.bench.estimate import Estimate
from mario_llm.bench.wishes import read_wishes
from mario_llm.game.own_player import PlayerFailed
from mario_llm.game.result import PlayResult
from mario_llm.game.settings import OWN_PREFIX
from mario_llm.game.steps import read_steps
from mario_llm.models.specs import canonical_spec
from mario_llm.notebook import colab
from mario_llm.notebook.live import LivePanel
from mario_llm.notebook.spending import Spending, models_of
from mario_llm.store.run import RUNS_FOLDER, Run


class Notebook(Displayable):
    """Runs that show themselves live, take keys from Colab's secrets, and share one budget in dollars.

    Each method takes the arguments of the function of its name. With `drive`, runs and memory are kept on
    Google Drive. Making it again, also after a restart, forgets no spending.
    """

    def __init__(self, budget: float = 1.0, *, drive: bool = False) -> None:
        with _short_errors():
            if isinstance(budget, bool) or not isinstance(budget, int | float) or not 0 <= budget < math.inf:
                raise UsageError("The budget must be a number of dollars, 0 or more.")
            if drive:
                colab.mount_drive()
        self.budget = float(budget)
        self._folders = RUNS_FOLDER.resolve(), colab.drive_folder()
        self.folder = colab.drive_folder() if drive else RUNS_FOLDER.resolve()
        self.folder.mkdir(exist_ok=True)
        self.memory = self.folder / "mario.db"

    @property
    def spent_usd(self) -> float:
        return Spending(self._folders).total_usd

    def play(self, stage: str = "1-1", **flags: Any) -> PlayResult:
        return self._start("play", mario_llm.play, stage, {"watch": True} | flags)

    def compare(self, file: PathLike | None = None, **flags: Any) -> CompareResult | Estimate:
        with _short_errors():
            wishes = None if file is None else read_wishes(as_path(file))
        if wishes is not None and "max_cost" in wishes.grid:
            flags.setdefault("max_cost", wishes.grid["max_cost"])
        named = [arm.options["model"] for arm in wishes.arms] if wishes else []
        return self._start("compare", mario_llm.compare, file, flags, named)

    def resume(self, run: PathLike | None = None, **flags: Any) -> Any:
        """The latest run in `folder` unless one is named."""
        with _short_errors():
            opened = Run.latest(self.folder) if run is None else Run(as_path(run))
            return self._spend(mario_llm.resume, opened.path, {"watch": True} | flags, opened.path, opened)

    def correct(
        self, text: str, *, run: PathLike | None = None, step: int | None = None, **flags: Any
    ) -> Note:
        """Into `memory`. Without a `step`, at the run's last chance to avoid how it ended."""
        with _short_errors(), LivePanel() as panel:
            if run is not None and not step:
                step = _last_chance(Run(as_path(run)))
            flags.setdefault("memory", self.memory)
            flags.setdefault("on_event", panel)
            return mario_llm.correct(text, run=run, step=step, **flags)

    def download(self, file: PathLike | None) -> None:
        """From Colab to your computer. Anywhere else it says where the file is."""
        with _short_errors():
            if file is None or not as_path(file).is_file():
                raise UsageError(f"There is no file to download{f': {file}' if file else ''}.")
        if colab.in_colab():
            colab.download(as_path(file))
            return
        with LivePanel() as panel:
            panel(mario_llm.Notice(f"The file is {as_path(file).resolve()}"))

    def _start[R](
        self,
        kind: str,
        twin: Callable[..., R],
        first: object,
        flags: dict[str, Any],
        named: Sequence[str] = (),
    ) -> R:
        stem = f"{datetime.now():%Y%m%d-%H%M%S}-{kind}"
        paths = (self.folder / (stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
        out = as_path(flags.get("out") or next(path for path in paths if not path.exists()))
        with _short_errors():
            return self._spend(twin, first, flags | {"out": out}, out, named=named)

    def _spend[R](
        self,
        twin: Callable[..., R],
        first: object,
        flags: dict[str, Any],
        path: Path,
        earlier: Run | None = None,
        named: Sequence[str] = (),
    ) -> R:
        """Call `twin` under what is left of the budget. `earlier` is the run at `path`, if it exists."""
        given = [model for model in listed_models(flags.get("model")) if isinstance(model, str)]
        specs = [*map(_canonical, [*given, *named]), *(models_of(earlier) if earlier else [])]
        if not flags.get("dry_run") and not flags.get("scheduler"):
            for spec in {spec.partition("/")[0]: spec for spec in specs}.values():
                colab.load_key(spec)
        spending = Spending(self._folders, also=path)
        left = round(self.budget - spending.total_usd, 10)
        # A new run knows no price yet, and would make its first call under any cap above 0.
        left = left if left >= spending.dearest_call_usd(specs) else 0.0
        cap = left + (spending.logged_usd(earlier) if earlier else 0.0)
        is_own_cap = isinstance(flags.get("max_cost"), int | float) and flags["max_cost"] < cap
        listener = flags.get("on_event", ignore)
        with LivePanel() as panel:

            def on_event(event: Event) -> None:
                panel(event)
                listener(event)

            try:
                result = twin(
                    first, **flags | {"on_event": on_event} | ({} if is_own_cap else {"max_cost": cap})
                )
            except mario_llm.Interrupted as stop:
                run = Run(stop.result.run)
                Spending(self._folders).write_off_call(run)
                own = any(spec.startswith(OWN_PREFIX) for spec in models_of(run))
                _shorten(stop, f"Stopped, and saved. To go on: {_resume_call(run.path, own)}")
                raise
            finally:
                spent = self.spent_usd  # which records it, in case the run is deleted
            panel.leave_out(getattr(result, "warnings", ()))
        if getattr(result, "outcome", None) != "budget" or is_own_cap:
            return result
        message = (
            f"{dollars(spent)} is spent over all cells, and another call could pass the budget of "
            f"{dollars(self.budget)}. Raise it in the settings, run that cell, then: {_resume_call(path)}"
        )
        return replace(result, message=message)  # type: ignore[type-var]


def _canonical(spec: str) -> str:
    with suppress(UsageError):  # a baseline, or a mistake that the call itself explains
        return canonical_spec(spec)
    return spec


def _resume_call(run: Path, needs_player: bool = False) -> str:
    return f"notebook.resume({str(run)!r}{', model=YOUR_PLAYER' if needs_player else ''})"


def _last_chance(run: Run) -> int:
    """The last step that began on foot. In mid-air it is too late."""
    steps = read_steps(run)
    if not steps:
        raise UsageError(f"The run {run.path} has no steps to correct.")
    return next((step for step in reversed(steps) if step.before.footing != "air"), steps[-1]).number


@contextmanager
def _short_errors() -> Iterator[None]:
    try:
        yield
    except PlayerFailed:
        raise  # its traceback leads into the user's own code
    except MarioError as error:
        _shorten(error, f"{type(error).__name__}: {error}")
        raise


def _shorten(error: BaseException, text: str) -> None:
    """IPython shows these lines in place of a traceback."""
    vars(error)["_render_traceback_"] = text.splitlines
