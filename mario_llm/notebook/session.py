"""`Notebook`: the API as a notebook's cells use it."""

import itertools
import math
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any

import mario_llm
from mario_llm.api.arguments import open_run
from mario_llm.api.compare_result import CompareResult
from mario_llm.api.memory import Note
from mario_llm.base.display import Displayable
from mario_llm.base.errors import UsageError
from mario_llm.base.paths import PathLike, as_path
from mario_llm.bench.estimate import Estimate
from mario_llm.bench.wishes import read_wishes
from mario_llm.game.result import PlayResult
from mario_llm.game.steps import read_steps
from mario_llm.notebook import colab
from mario_llm.notebook.live import LivePanel
from mario_llm.notebook.purse import Purse
from mario_llm.notebook.spending import Spending
from mario_llm.notebook.tracebacks import short_errors
from mario_llm.store.run import RUNS_FOLDER, Run
from mario_llm.town.estimate import TownEstimate
from mario_llm.town.interview import TownAnswer
from mario_llm.town.measures import TownReport
from mario_llm.town.result import TownResult


class Notebook(Displayable):
    """Runs that show themselves live, take keys from Colab's secrets, and share one budget in dollars.

    Each method takes the arguments of the function of its name. With `drive`, runs and memory are kept on
    Google Drive. Making it again, also after a restart, forgets no spending.
    """

    def __init__(self, budget: float = 1.0, *, drive: bool = False) -> None:
        with short_errors():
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
        return self._start("play", partial(mario_llm.play, stage), {"watch": True} | flags)

    def compare(self, file: PathLike | None = None, **flags: Any) -> CompareResult | Estimate:
        with short_errors():
            wishes = None if file is None else read_wishes(as_path(file))
        if wishes is not None and "max_cost" in wishes.grid:
            flags.setdefault("max_cost", wishes.grid["max_cost"])
        named = [arm.options["model"] for arm in wishes.arms] if wishes else []
        return self._start("compare", partial(mario_llm.compare, file), flags, named)

    def resume(self, run: PathLike | None = None, **flags: Any) -> PlayResult | CompareResult | TownResult:
        """The latest run in `folder` unless one is named."""
        return self._go_on(mario_llm.resume, run, {"watch": True} | flags)

    def town_run(self, scenario: PathLike = "cafe", **flags: Any) -> TownResult | TownEstimate:
        return self._start("town", partial(mario_llm.town_run, scenario), flags)

    def town_interview(self, run: PathLike, name: str, question: str, **flags: Any) -> list[TownAnswer]:
        return self._go_on(partial(mario_llm.town_interview, name=name, question=question), run, flags)

    def town_report(self, run: PathLike | None = None, **flags: Any) -> TownReport:
        return self._go_on(mario_llm.town_report, run, flags)

    def correct(
        self, text: str, *, run: PathLike | None = None, step: int | None = None, **flags: Any
    ) -> Note:
        """Into `memory`. Without a `step`, at the run's last chance to avoid how it ended."""
        with short_errors(), LivePanel() as panel:
            if run is not None and not step:
                step = _last_chance(Run(as_path(run)))
            flags.setdefault("memory", self.memory)
            flags.setdefault("on_event", panel)
            return mario_llm.correct(text, run=run, step=step, **flags)

    def download(self, file: PathLike | None) -> None:
        """From Colab to your computer. Anywhere else it says where the file is."""
        with short_errors():
            if file is None or not as_path(file).is_file():
                raise UsageError(f"There is no file to download{f': {file}' if file else ''}.")
        if colab.in_colab():
            colab.download(as_path(file))
            return
        with LivePanel() as panel:
            panel(mario_llm.Notice(f"The file is {as_path(file).resolve()}"))

    def _start[R](
        self, kind: str, twin: Callable[..., R], flags: dict[str, Any], named: Sequence[str] = ()
    ) -> R:
        stem = f"{datetime.now():%Y%m%d-%H%M%S}-{kind}"
        paths = (self.folder / (stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
        out = as_path(flags.get("out") or next(path for path in paths if not path.exists()))
        with short_errors():
            return self._purse.spend(twin, flags | {"out": out}, out, None, named)

    def _go_on[R](self, twin: Callable[..., R], run: PathLike | None, flags: dict[str, Any]) -> R:
        with short_errors():
            opened = open_run(run, self.folder)
            return self._purse.spend(twin, flags | {"run": opened.path}, opened.path, opened)

    @property
    def _purse(self) -> Purse:
        return Purse(self.budget, self._folders)


def _last_chance(run: Run) -> int:
    """The last step that began on foot. In mid-air it is too late."""
    steps = read_steps(run)
    if not steps:
        raise UsageError(f"The run {run.path} has no steps to correct.")
    return next((step for step in reversed(steps) if step.before.footing != "air"), steps[-1]).number
