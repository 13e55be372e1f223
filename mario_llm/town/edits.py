"""Changes from outside: the user's whispers and settings of objects, and the scenario's timed events."""

from collections import defaultdict

from mario_llm.base.errors import UsageError
from mario_llm.base.text import one_line
from mario_llm.store.run import Run, RunWriter
from mario_llm.town import names
from mario_llm.town.archive import as_it_stands
from mario_llm.town.scenario import Edit, Scenario
from mario_llm.town.scenario_file import MAX_STATE_CHARACTERS, MAX_TEXT_CHARACTERS
from mario_llm.town.state import Memory, Thing, Town

EDITS = "edits"
INNER_VOICE = "My inner voice told me: "
_MOST_VOICES = 3


class _LoggedEdit(Edit):
    id: str


def whisper(run: RunWriter, resident: str, text: str) -> Edit:
    town = as_it_stands(run)
    name = names.find(resident, town.scenario.person, "resident")
    return _log(run, Edit(minute=town.now, resident=name, text=checked("whisper", text, MAX_TEXT_CHARACTERS)))


def set_state(run: RunWriter, thing: str, state: str) -> Edit:
    town = as_it_stands(run)
    where = names.find(thing, town.scenario.first_states, "object")
    return _log(run, Edit(minute=town.now, object=where, text=checked("state", state, MAX_STATE_CHARACTERS)))


def checked(what: str, text: str, limit: int) -> str:
    line = one_line(text)
    if not any(map(str.isalnum, line)):
        raise UsageError(f"The {what} has no words. Write some.")
    if len(line) > limit:
        raise UsageError(f"The {what} has {len(line):,} characters, over the limit of {limit:,}. Shorten it.")
    return line


def edits_by_minute(run: Run, scenario: Scenario) -> dict[int, list[Edit]]:
    due = defaultdict(list)
    for edit in (*scenario.events, *run.records(EDITS, _LoggedEdit)):
        if edit.object not in scenario.first_states and edit.resident not in scenario.person:
            raise run.damaged(f"{EDITS}.jsonl", f"minute {edit.minute}")
        due[edit.minute].append(Edit(**edit.model_dump(exclude={"id"})))
    return dict(due)


def apply_edit(town: Town, edit: Edit) -> list[Memory]:
    if edit.resident is None:
        town.things[str(edit.object)] = Thing(state=edit.text)
        return []
    me = town.residents[edit.resident]
    me.voices = (*me.voices, edit)[-_MOST_VOICES:]
    me.day, me.hours, me.steps = (), (), ()
    return [Memory(owner=edit.resident, kind="voice", text=INNER_VOICE + edit.text)]


def _log(run: RunWriter, edit: Edit) -> Edit:
    run.journal(EDITS).append_next("edit", edit.model_dump(exclude_none=True))
    return edit
