"""What `resume` may change in a comparison: its limits, its addresses, more episodes and more models."""

from collections.abc import Sequence
from typing import Any

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Notice
from mario_llm.bench.episodes import finished_result, read_episode
from mario_llm.bench.inputs import SHARED_FOLDER, Inputs
from mario_llm.bench.layout import Arm, Comparison, is_remote
from mario_llm.bench.lineup import Entrant, Lineup
from mario_llm.bench.plan import Draft, checked_grid, make_entrant, only_provider, shared_for
from mario_llm.bench.wishes import SHARED_KEYS
from mario_llm.game.plan import canonical_player
from mario_llm.game.settings import PlaySettings
from mario_llm.models.settings import needs_confirming, refuse_unconfirmed_address
from mario_llm.store.run import Run


def draft_extension(
    run: Run,
    grid_changes: dict[str, Any],
    arm_changes: dict[str, Any],
    models: Sequence[str],
    addresses: Sequence[str],
    on_event: Listener,
) -> Draft:
    """An address that the comparison has confirms it. Another is the added models', or else replaces it."""
    stored = Comparison.of(run)
    grid = checked_grid(**stored.settings.model_dump() | grid_changes)
    _refuse_less(run, stored, grid.episodes, grid_changes.get("max_decisions"))
    specs = [canonical_player(spec) for spec in dict.fromkeys(models)]
    shared = {key: stored.shared[key] for key in (*SHARED_KEYS, "base_url_provider") if key in stored.shared}
    comparison = Comparison(
        settings=grid,
        arms=tuple(_changed(arm, arm_changes) if arm.settings.uses_model else arm for arm in stored.arms),
        shared=shared | arm_changes,
        scoring=stored.scoring,
    )
    waiting = [arm for arm in unfinished_arms(run, comparison) if arm.is_remote]
    needed = {arm.settings.base_url for arm in waiting}
    strange = list(dict.fromkeys(address for address in addresses if address not in needed))
    if len(strange) > 1 and not set(strange) <= {arm.settings.base_url for arm in stored.arms}:
        raise UsageError("Only one --base-url can be new. The others must repeat the comparison's addresses.")
    own: dict[str, Any] = {}
    if addresses and any(map(is_remote, specs)):
        own = {"base_url": (strange or addresses)[0]}
        # Given for the added models, the address must not confirm itself for another provider's key.
        confirmed = waiting if needs_confirming(own["base_url"]) else []
        only_provider(
            [*specs, *(a.settings.model for a in confirmed if a.settings.base_url == own["base_url"])]
        )
    elif waiting and strange and all(arm.settings.base_url != strange[0] for arm in stored.arms):
        comparison = _moved(comparison, waiting, strange[0])
    lineup = Lineup(grid, comparison.arms)
    entrants: list[Entrant] = []
    present: list[Arm | Entrant] = list(comparison.arms)
    # As written, since what `local` means depends on the other options.
    for written, spec in zip(dict.fromkeys(models), specs, strict=True):
        options = shared_for(spec, comparison.shared) | {"model": written} | (own if is_remote(spec) else {})
        entrant = make_entrant(options, grid, on_event, Inputs.load(run, SHARED_FOLDER))
        if any(_is_same(arm, entrant) for arm in present):
            on_event(Notice(f"{entrant.settings.player_name} is in the comparison already."))
        else:
            entrants.append(entrant)
            present.append(entrant)
    lineup.enter(entrants)
    comparison = comparison.model_copy(update={"arms": tuple(lineup.arms)})
    for arm in unfinished_arms(run, comparison):
        if arm.settings.base_url not in addresses:
            refuse_unconfirmed_address(arm.settings, run.path)
    return Draft(comparison, lineup.new_inputs)


def unfinished_arms(run: Run, comparison: Comparison) -> list[Arm]:
    folders: set[str] = set()
    for slot in comparison.slots():
        if slot.arm.folder not in folders and finished_result(run.path, slot) is None:
            folders.add(slot.arm.folder)
    return [arm for arm in comparison.arms if arm.folder in folders]


def _refuse_less(run: Run, stored: Comparison, episodes: int, max_decisions: int | None) -> None:
    if episodes < stored.settings.episodes:
        raise UsageError(
            f"--episodes is the new total for each arm and stage, and {run.path} has "
            f"{stored.settings.episodes} already. Give a higher one."
        )
    if max_decisions is not None:
        longest = max(read_episode(run.path, slot).decisions for slot in stored.slots())
        if max_decisions < longest:
            raise UsageError(
                f"An episode has made {longest} decisions already, and all must have the same limit. "
                f"Give --max-decisions {longest} or more."
            )


def _moved(comparison: Comparison, waiting: Sequence[Arm], address: str) -> Comparison:
    provider = only_provider([arm.settings.model for arm in waiting])
    if len({arm.settings.base_url for arm in waiting}) > 1:
        raise UsageError("The unfinished arms have several addresses, so --base-url can only repeat those.")
    arms = tuple(_changed(arm, {"base_url": address}) if arm in waiting else arm for arm in comparison.arms)
    shared = comparison.shared | {"base_url": address, "base_url_provider": provider}
    return comparison.model_copy(update={"arms": arms, "shared": shared})


def _changed(arm: Arm, changes: dict[str, Any]) -> Arm:
    return arm.model_copy(update={"settings": PlaySettings.checked(**arm.settings.model_dump() | changes)})


def _is_same(other: Arm | Entrant, entrant: Entrant) -> bool:
    """So that a resume that was cut short can be repeated as it was typed."""

    def essence(player: Arm | Entrant) -> tuple[object, ...]:
        traits = {
            name: word for name, word in player.traits.items() if name not in ("base_url", "max_tokens")
        }
        return player.settings.model, player.settings.base_url, player.settings.blank, traits

    return essence(other) == essence(entrant)
