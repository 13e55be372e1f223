"""Check all of a comparison's inputs and gather them, before any file is written or any call is made."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mario_llm.base.errors import UsageError, did_you_mean
from mario_llm.base.events import Listener, Notice
from mario_llm.base.prompts import Prompts
from mario_llm.base.text import one_line
from mario_llm.bench.inputs import SHARED_FOLDER, Inputs
from mario_llm.bench.layout import KIND, MAX_ARMS, STICKY, Comparison, Grid, is_remote
from mario_llm.bench.lineup import Entrant, Lineup, rule_traits
from mario_llm.bench.wishes import ArmWish, Wishes
from mario_llm.game.examples import pick_examples
from mario_llm.game.plan import canonical_player, make_plan, package_versions
from mario_llm.game.protocols import PROTOCOLS
from mario_llm.game.settings import NO_MODEL_PREFIXES, OWN_PREFIX, PlaySettings
from mario_llm.memory.store import MemoryStore
from mario_llm.models.endpoint import find_endpoint
from mario_llm.models.providers import load_providers
from mario_llm.models.specs import open_model, runs_here
from mario_llm.store.run import MEMORY_FILE, RunWriter, create_run

DEFAULT_CHAIN_ATTEMPTS = 5
_RULES = ("model", "name", "protocol", "attempts", "until_clear")
_NAMED_FILES = ("prompts", "examples", "memory")
_TRAITS = ("prompt_style", "scale", "language", "effort", "temperature", "max_tokens")


@dataclass(frozen=True)
class Draft:
    comparison: Comparison
    inputs: dict[str, Inputs]
    """By folder, for all that the directory doesn't hold yet."""

    @contextmanager
    def create_run(self, out: Path | None) -> Iterator[RunWriter]:
        """A `UsageError` from the block removes the directory, so raise none once anything is paid for."""
        manifest = {"kind": KIND, "id": uuid.uuid4().hex, "versions": package_versions()}
        with create_run(out, KIND, manifest | self.comparison.model_dump(mode="json"), {}) as run:
            self.save(run)
            yield run

    def save(self, run: RunWriter) -> None:
        for folder, inputs in self.inputs.items():
            inputs.save(run, folder)
        run.update_manifest(**self.comparison.model_dump(mode="json"))


def draft_comparison(wishes: Wishes, on_event: Listener) -> Draft:
    grid = checked_grid(**wishes.grid)
    if len(wishes.arms) > MAX_ARMS:
        raise UsageError(f"That makes {len(wishes.arms):,} arms, and the limit is {MAX_ARMS}.")
    arms = wishes.arms or (ArmWish({"model": "local"}),)
    specs = []
    for wish in arms:
        with _in(wish.place):
            specs.append(canonical_player(wish.options["model"]))
    shared = dict(wishes.shared)
    if "base_url" in shared:
        sharing = [spec for spec, wish in zip(specs, arms, strict=True) if "base_url" not in wish.options]
        shared["base_url_provider"] = only_provider(sharing)
    entrants: list[Entrant] = []
    for spec, wish in zip(specs, arms, strict=True):
        with _in(wish.place):
            entrant = make_entrant(shared_for(spec, shared) | wish.options, grid, on_event)
        if any(replace(other, name=entrant.name) == entrant for other in entrants):
            on_event(Notice(f"{entrant.settings.player_name} is given twice alike, and plays as two arms."))
        entrants.append(entrant)
    lineup = Lineup(grid)
    lineup.enter(entrants)
    # The copies stand in for these files from now on, and a published run names no folder of its maker's.
    stored = shared | {
        name: Path(shared[name]).name for name in _NAMED_FILES if isinstance(shared.get(name), str)
    }
    return Draft(
        Comparison(settings=grid, arms=tuple(lineup.arms), shared=stored),
        lineup.new_inputs | {SHARED_FOLDER: _shared_inputs(shared)},
    )


def checked_grid(**values: Any) -> Grid:
    grid, providers = Grid.checked(**values), load_providers()
    limits = {name.strip().lower(): limit for name, limit in grid.limits.items()}
    for name in sorted(limits.keys() - providers.keys()):
        hint = did_you_mean(name, providers) or f" The providers are {', '.join(providers)}."
        raise UsageError(f"A limit names the unknown provider {one_line(name, 60)!r}.{hint}")
    return grid.model_copy(update={"limits": limits})


def only_provider(specs: Sequence[str]) -> str:
    """The one provider whose address a --base-url replaces."""
    providers = list(dict.fromkeys(spec.partition("/")[0] for spec in specs if is_remote(spec)))
    if len(providers) > 1:
        raise UsageError(
            f"--base-url can't serve both {providers[0]} and {providers[1]}: a key goes only to its own "
            "address. Set base_url for each arm in a TOML file."
        )
    if not providers:
        raise UsageError("No arm would use --base-url: it is for a server's model, such as ollama/MODEL.")
    return providers[0]


def shared_for(spec: str, shared: dict[str, Any]) -> dict[str, Any]:
    others = {"base_url_provider"} | (
        set() if spec.startswith(f"{shared.get('base_url_provider')}/") else {"base_url"}
    )
    return {name: value for name, value in shared.items() if name not in others}


def make_entrant(
    options: dict[str, Any], grid: Grid, on_event: Listener, stored: Inputs | None = None
) -> Entrant:
    """With `stored`, the files that the options name are taken from there."""
    spec = canonical_player(options["model"])
    if spec.startswith(NO_MODEL_PREFIXES):
        kept = (*_RULES, "base_url", *(() if spec.startswith("moves/") else ("memory",)))
        kept += ("scene",) if spec.startswith(OWN_PREFIX) else ()
        options = {name: value for name, value in options.items() if name in kept}
    given = {name: value for name, value in options.items() if name not in ("name", *_NAMED_FILES)}
    if options.get("memory"):
        given |= {"memory": MEMORY_FILE} | (
            {} if given.get("until_clear") else {"attempts": given.get("attempts", DEFAULT_CHAIN_ATTEMPTS)}
        )
    files = {name: Path(options[name]) for name in _NAMED_FILES if isinstance(options.get(name), str)}
    to_read = files if stored is None else {}
    plan = make_plan(
        to_read.get("prompts"),
        to_read.get("examples"),
        on_event,
        files.keys() - to_read.keys(),
        **given,
        stage=grid.stages[0],
        sticky=STICKY,
    )
    settings = plan.settings
    _check_address(settings, on_event)
    inputs = Inputs(plan.prompts, plan.examples, plan.moves, _first_memory(to_read.get("memory"), on_event))
    if stored is not None:
        prompts = {name: stored.prompts.get(name, source) for name, source in plan.prompts.items()}
        examples = stored.examples if settings.uses_model else []
        inputs = Inputs(prompts, examples, plan.moves, stored.memory if settings.memory else None)
    traits = rule_traits(settings) | {name: f"{name} {path.name}" for name, path in files.items()}
    for name in _TRAITS:
        if name in options:
            value = getattr(settings, name)
            traits[name] = f"{name.replace('_', ' ')} {f'{value:g}' if isinstance(value, float) else value}"
    if settings.base_url:
        traits["base_url"] = f"at {urlsplit(settings.base_url.strip()).netloc}"
    return Entrant(settings, inputs, traits, options.get("name"))


def _check_address(settings: PlaySettings, on_event: Listener) -> None:
    """All but the key, which only the machines that play need."""
    name, _, model = settings.model.partition("/")
    if is_remote(settings.model):
        keyless = load_providers()[name].model_copy(update={"key_variable": "", "header_variables": {}})
        find_endpoint(name, keyless, model, settings.base_url)
    elif runs_here(settings.model):
        # This loads nothing.
        open_model(settings.model, settings.model_options, on_event, needs_vision=not settings.scene)


def _first_memory(path: Path | None, on_event: Listener) -> Path | None:
    if path is None:
        return None
    if not path.exists():
        on_event(Notice(f"{path} does not exist, so each chain starts from an empty memory."))
        return None
    MemoryStore(path, create=False).close()
    return path


def _shared_inputs(shared: dict[str, Any]) -> Inputs:
    files = {name: Path(shared[name]) for name in _NAMED_FILES if isinstance(shared.get(name), str)}
    look = PlaySettings.checked(
        stage="1-1", model="", **{k: shared[k] for k in ("protocol", "scale") if k in shared}
    )
    scale = look.scale if "scale" in shared else PROTOCOLS[look.protocol].default_scale
    return Inputs(
        Prompts.load(files.get("prompts")).sources,
        pick_examples(files["examples"], scale) if "examples" in files else [],
        memory=files["memory"] if "memory" in files and files["memory"].exists() else None,
    )


@contextmanager
def _in(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        if not place:
            raise
        raise UsageError(f"In {place}: {error}") from error
