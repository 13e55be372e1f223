"""`compare`, and `resume` of a comparison."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from mario_llm.api.arguments import listed, listed_models
from mario_llm.api.compare_result import CompareResult
from mario_llm.api.conduct import NothingAnswered, conduct, unplayed
from mario_llm.base.errors import UsageError
from mario_llm.base.events import Event, Listener, Notice, ignore
from mario_llm.base.extras import require_extra
from mario_llm.base.paths import PathLike, as_path, optional_path
from mario_llm.bench.estimate import Estimate, estimate, missing_keys
from mario_llm.bench.extension import draft_extension
from mario_llm.bench.layout import Comparison
from mario_llm.bench.machine import Machine, Venue
from mario_llm.bench.plan import draft_comparison
from mario_llm.bench.wishes import ArmWish, Wishes, read_wishes
from mario_llm.game.own_names import name_players, require_players
from mario_llm.game.own_player import UserPlayer, UserPlayers
from mario_llm.store.run import RunWriter, check_out


def compare(
    file: PathLike | None = None,
    *,
    model: str | UserPlayer | Sequence[str | UserPlayer] | None = None,
    stage: str | Sequence[str] | None = None,
    episodes: int | None = None,
    jobs: int | None = None,
    limit: Mapping[str, int] | None = None,
    scheduler: str | None = None,
    dry_run: bool = False,
    blank_control: bool | None = None,
    memory_control: bool | None = None,
    base_url: str | None = None,
    protocol: str | None = None,
    prompt_style: str | None = None,
    scale: float | None = None,
    language: str | None = None,
    prompts: PathLike | None = None,
    examples: PathLike | None = None,
    scene: bool | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    video: bool | None = None,
    no_video: bool = False,
    max_decisions: int | None = None,
    max_cost: float | None = None,
    timeout: float | None = None,
    effort: str | None = None,
    temperature: float | None = None,
    max_tokens: int | None = None,
    memory: PathLike | bool | None = None,
    attempts: int | None = None,
    until_clear: bool | None = None,
    on_event: Listener = ignore,
) -> CompareResult | Estimate:
    """Compare models, as `mario-llm compare` does. The arguments are its flags; None leaves one to the file.

    `model` may hold your own players, as in `play`.
    With `dry_run` it returns an `Estimate`. Bad input raises `UsageError` before any call.
    """
    flags: dict[str, Any] = dict(locals()) | {"stages": listed(stage) or None, "limits": limit}
    flags["video"] = False if no_video else video
    for name in ("prompts", "examples", "memory"):
        if not isinstance(flags[name], bool | None):
            flags[name] = str(as_path(flags[name]))
    specs, players = name_players(listed_models(model))
    wishes = Wishes.of(flags, tuple(ArmWish({"model": spec}) for spec in specs))
    if file is not None:
        wishes = read_wishes(as_path(file)).under(wishes)
        if not wishes.arms:
            raise UsageError(f"{file} names no model. Add an [[arms]] table to it, or give --model.")
    out_path, on_event = optional_path(out), _without_repeats(on_event)
    check_out(out_path)
    draft = draft_comparison(wishes, on_event)
    require_players((arm.settings.model for arm in draft.comparison.arms), players)
    foreseen = estimate(draft.comparison, draft.inputs)
    if dry_run:
        return replace(
            foreseen, warnings=(*foreseen.warnings, *(() if scheduler else missing_keys(draft.comparison)))
        )
    with _venue(scheduler, players) as venue:
        venue.check([arm.settings for arm in draft.comparison.arms], on_event)
        for warning in foreseen.warnings:
            on_event(Notice(warning))
        with draft.create_run(out_path) as run:
            try:
                return conduct(run, venue, on_event, is_new=True)
            except NothingAnswered:
                raise
            except UsageError as error:
                late = error  # raised inside the block, it would remove what has been paid for
        raise late


def resume_comparison(
    run: RunWriter,
    grid_changes: dict[str, Any],
    arm_changes: dict[str, Any],
    models: Sequence[str | UserPlayer],
    addresses: Sequence[str],
    scheduler: str | None,
    wants_video: bool,
    on_event: Listener,
) -> CompareResult:
    on_event, before = _without_repeats(on_event), Comparison.of(run)
    specs, players = name_players(models)
    returning = players.keys() & {arm.settings.model for arm in before.arms}
    added = [spec for spec in specs if spec not in returning]
    draft = draft_extension(run, grid_changes, arm_changes, added, addresses, on_event)
    arms = {slot.arm.folder: slot.arm.settings for slot in unplayed(run, draft.comparison)}
    require_players((settings.model for settings in arms.values()), players, run.path)
    with _venue(scheduler if arms else None, players) as venue:
        venue.check(list(arms.values()), on_event)
        changes = grid_changes | ({"models": added} if added else {})
        for old, new in zip(before.arms, draft.comparison.arms, strict=False):
            changes |= {name: value for name, value in new.settings if value != getattr(old.settings, name)}
        if changes:
            run.journal("changes").append_next("change", changes)
        draft.save(run)
        return conduct(run, venue, on_event, wants_video=wants_video)


def _venue(scheduler: str | None, players: UserPlayers) -> closing[Venue]:
    if scheduler is None:
        return closing(Machine(players))
    require_extra("cluster", "--scheduler")
    from mario_llm.bench.cluster import Cluster

    return closing(Cluster(scheduler, players))


def _without_repeats(on_event: Listener) -> Listener:
    """Many arms give the same notice."""
    said: set[Notice] = set()

    def listener(event: Event) -> None:
        if event not in said:
            on_event(event)
        if isinstance(event, Notice):
            said.add(event)

    return listener
