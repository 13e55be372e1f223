"""What a notebook's runs have cost. It is read from disk, so no rerun, error or restart forgets any."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from mario_llm.api.runs import run_kind
from mario_llm.core.errors import UsageError
from mario_llm.core.files import MEGABYTE, read_json, write_json
from mario_llm.core.run import Run
from mario_llm.llm.budget import Budget, Charge, read_charges
from mario_llm.town.calls import CallName

_FILE = "spending.json"


class _Account(BaseModel):
    """One run's. It outlives the run's directory."""

    path: str
    usd: float = 0
    lost_usd: float = 0
    """For calls that a stopped cell left in flight."""
    dearest_usd: dict[str, float] = {}
    """One call, by model."""


_ACCOUNTS = TypeAdapter(dict[str, _Account])


class Spending:
    """Over the runs in all the folders. Each folder keeps a copy of every account."""

    def __init__(self, folders: Sequence[Path], also: Path | None = None) -> None:
        """`also` is a run that counts from now on, wherever it lies or is about to be made."""
        self._files = [folder / _FILE for folder in folders if folder.is_dir()]
        self._accounts: dict[str, _Account] = {}
        for file in filter(Path.exists, self._files):
            for key, account in _read(file).items():
                self._enter(key, account)
        paths = {Path(account.path) for account in self._accounts.values()}
        paths |= {found.parent.resolve() for folder in folders for found in folder.glob("*/run.json")}
        if also is not None:
            paths.add(also.resolve())
            if also.resolve().parent not in (folder.resolve() for folder in folders):
                self._enter(str(also.resolve()), _Account(path=str(also.resolve())))
        for path in paths:
            with suppress(UsageError):  # one that is gone or damaged keeps its last account
                self._enter(_key(run := Run(path)), _account_of(run))
        self._save()

    def budget(self, cap_usd: float) -> Budget:
        """The notebook's, in which each run is a payer."""
        return Budget(cap_usd, [Charge(key, run.usd + run.lost_usd) for key, run in self._accounts.items()])

    def dearest_call_usd(self, models: Collection[str]) -> float:
        accounts = self._accounts.values()
        return max((account.dearest_usd.get(model, 0) for model in models for account in accounts), default=0)

    def write_off_calls(self, run: Run) -> None:
        """A provider bills the calls that a stopped cell left behind."""
        kind = run_kind(run)
        if account := self._accounts.get(_key(run)):
            account.lost_usd += kind.unlogged_calls(run) * self.dearest_call_usd(kind.models(run).values())
            self._save()

    def _enter(self, key: str, account: _Account) -> None:
        if (known := self._accounts.get(key)) is not None:
            account.usd, account.lost_usd = max(account.usd, known.usd), max(account.lost_usd, known.lost_usd)
            account.dearest_usd = known.dearest_usd | account.dearest_usd
        self._accounts[key] = account

    def _save(self) -> None:
        for file in self._files:
            write_json(file, _ACCOUNTS.dump_python(self._accounts))


def _key(run: Run) -> str:
    return str(run.manifest.get("id") or run.path.resolve())


def _account_of(run: Run) -> _Account:
    charges, models = read_charges(run), {}
    with suppress(UsageError):  # the calls of a run whose settings can't be read count too
        models = run_kind(run).models(run)
    match run.manifest.get("forked_from"):
        case {"minute": int(minute)}:  # its log starts with calls that its parent paid for
            try:
                charges = [charge for charge in charges if CallName.of(charge.call_id).minute >= minute]
            except ValueError as error:
                raise run.damaged("calls.jsonl", "an id") from error
    by_price = sorted(charges, key=lambda charge: charge.usd)
    return _Account(
        path=str(run.path.resolve()),
        usd=sum(charge.usd for charge in charges),
        dearest_usd={models.get(charge.payer, ""): charge.usd for charge in by_price},
    )


def _read(file: Path) -> dict[str, _Account]:
    try:
        return _ACCOUNTS.validate_python(read_json(file, "record of spending", 50 * MEGABYTE))
    except (UsageError, ValidationError) as error:
        raise UsageError(f"{file} is damaged. Delete it: the runs that remain are counted again.") from error
