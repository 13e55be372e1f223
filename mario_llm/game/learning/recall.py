"""Which notes reach the prompt at a place, and for a description of the screen."""

from collections.abc import Sequence

from mario_llm.game.emulator import Position
from mario_llm.game.learning.notes import CLOCK, OWNER, Note, Place
from mario_llm.game.stages import Stage
from mario_llm.game.steps import Recalled, Step
from mario_llm.memory.gate import Gate
from mario_llm.memory.records import Record
from mario_llm.memory.retrieval import retrieve
from mario_llm.memory.store import MemoryStore

# § Words that mean the same in this game, which a general sentence embedder doesn't know.

SYNONYMS = (
    ("pit", "pits", "hole", "holes", "gap", "gaps", "chasm", "abyss", "cliff", "穴", "落とし穴", "谷", "崖"),
    (
        *("enemy", "enemies", "monster", "foe", "goomba", "goombas", "koopa", "koopas", "turtle"),
        *("敵", "クリボー", "ノコノコ", "カメ"),
    ),
    ("pipe", "pipes", "tube", "土管", "パイプ"),
    ("stairs", "staircase", "steps", "階段"),
    ("plant", "piranha", "パックンフラワー", "パックン"),
    ("flag", "flagpole", "pole", "旗", "ポール"),
    ("spring", "springboard", "trampoline", "ジャンプ台", "バネ"),
    ("platform", "lift", "足場", "リフト"),
)


# § Which notes reach the prompt at a place, and for a description of the screen.

FAILED_BELOW_WEIGHT = 3.0

_AHEAD_PIXELS = 176
_EARLY_PIXELS = 6
_LATE_PIXELS = 24
_LATEST_LESSON_PIXELS = 48
_OVERSHOOT_PIXELS = 192
_LESSON_HEIGHT_PIXELS = 24
_MOST_CORRECTIONS = 8
_MOST_LESSONS = 3
_MOST_FAILED_LESSONS = 2
_MOST_ADVICE = 2


class Recall:
    """Only reads."""

    def __init__(self, store: MemoryStore) -> None:
        self._store = store
        self._gate = Gate(store, synonyms=SYNONYMS)
        self._parsed: dict[int, Note] = {}

    def at_place(self, stage: Stage, position: Position, trail: Sequence[Step]) -> list[Note]:
        """Notes for here and for just ahead: corrections first, and failed lessons last."""
        # Followed once is enough: "left" or "noop" would otherwise hold Mario there for ever.
        spent = {note.id for step in trail for note in followed(step)}
        found = []
        for record in reversed(self._store.records(owner=OWNER, topic=str(stage))):
            if record.id in spent or (place := (note := self._note(record)).place) is None:
                continue
            if (ahead := _ahead(note, place, position, trail[-1] if trail else None)) is not None:
                scores = {"weight": record.importance, "pixels_off": place.x - position.x}
                failed = note.kind == "lesson" and record.importance < FAILED_BELOW_WEIGHT
                found.append(_scored(note, scores, ahead=ahead, failed=failed))
        found.sort(key=lambda note: (note.ahead, -note.scores["weight"]))
        lessons = [note for note in found if note.kind != "correction"]
        return [
            *[note for note in found if note.kind == "correction"][:_MOST_CORRECTIONS],
            *[note for note in lessons if not note.failed][:_MOST_LESSONS],
            *[note for note in lessons if note.failed and not note.ahead][:_MOST_FAILED_LESSONS],
        ]

    def for_description(self, description: str) -> list[Note]:
        """The corrections whose situation it matches, then the most fitting general advice."""
        matches = self._gate.lookup(description, owner=OWNER, kinds=["correction"])
        now = self._store.counter(CLOCK)
        advice = retrieve(
            self._store, description, now=now, limit=_MOST_ADVICE, owner=OWNER, kinds=["advice"]
        )
        return [
            *(_scored(Note.of(m.record), {"words": m.words, "meaning": m.meaning}) for m in matches),
            *(_scored(Note.of(found.record), found.scores()) for found in advice),
        ]

    def _note(self, record: Record) -> Note:
        """Parsed once, since every decision visits every note of the stage. Its weight may be stale."""
        if record.id not in self._parsed:
            self._parsed[record.id] = Note.of(record)
        return self._parsed[record.id]


def followed(step: Step) -> list[Recalled]:
    """The placed notes whose move the step made, where that move could take effect."""

    def is_obeyed(memory: Recalled) -> bool:
        # Words such as "wait here" name no move, and only one that doesn't go on can hold Mario there.
        if memory.action is None and memory.kind == "correction":
            return "right" not in step.action.buttons
        return memory.action is step.action

    return [m for m in step.recalled if m.ahead == 0 and is_obeyed(m) and step.before.footing != "air"]


def _ahead(note: Note, place: Place, position: Position, last: Step | None) -> int | None:
    """Pixels to go, 0 at the place, or None if the note is for elsewhere."""
    to_go = place.x - position.x
    if place.area != position.area or -to_go > _OVERSHOOT_PIXELS:
        return None
    if to_go > _EARLY_PIXELS:
        return to_go if to_go <= _AHEAD_PIXELS else None
    if note.kind == "correction":
        jumped_over = last is not None and last.before.x < place.x - _EARLY_PIXELS
        return 0 if jumped_over or -to_go <= _LATE_PIXELS else None
    latest_x = min(max(place.x + _LATE_PIXELS, note.danger_x or 0), place.x + _LATEST_LESSON_PIXELS)
    can_act = position.footing != "air" and abs(place.y - position.y) <= _LESSON_HEIGHT_PIXELS
    return 0 if can_act and position.x <= latest_x else None


def _scored(note: Note, scores: dict[str, float], **changes: object) -> Note:
    rounded = {name: round(float(score), 4) for name, score in scores.items()}
    return note.model_copy(update={"scores": rounded, **changes})
