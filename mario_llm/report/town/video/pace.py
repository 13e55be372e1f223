"""How long each tick is on screen, and which lines and changes from outside it lingers on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from mario_llm.report.town.video.story import Bustle, Story
from mario_llm.town.scenario import Edit
from mario_llm.town.state import Line

FRAMES_A_SECOND = 30
END_CARD_FRAMES = 6 * FRAMES_A_SECOND

_TICK_SECONDS: dict[Bustle, float] = {"asleep": 1 / 30, "awake": 0.8, "walking": 2.0}
_MOST_SECONDS_OF_TICKS = 90
# A long town earns more time for reading, up to a point.
_READING_SECONDS, _MORE_FOR_AN_HOUR, _MOST_READING_SECONDS = 78, 1, 110
_SECONDS_TO_NOTICE, _BYTES_A_SECOND, _LONGEST_BEAT_SECONDS = 1.0, 25, 8.0


@dataclass(frozen=True)
class Beat:
    """Something to read. Beats follow one another, and time slows to fit them into their tick."""

    minute: int
    what: Line | Edit
    teaches: tuple[int, ...] = ()
    """The numbers of the news that someone first learns by it."""

    @property
    def frames(self) -> int:
        # Bytes, since a Japanese character takes about as long to read as three letters.
        seconds = _SECONDS_TO_NOTICE + len(self.what.text.encode(errors="replace")) / _BYTES_A_SECOND
        seconds += _SECONDS_TO_NOTICE * isinstance(self.what, Edit)
        return round(min(seconds, _LONGEST_BEAT_SECONDS) * FRAMES_A_SECOND)


@dataclass(frozen=True)
class Shot:
    """One tick on screen. In a very long town it may get no frame."""

    minute: int
    frames: int
    beats: tuple[Beat, ...]

    def beat_at(self, frame: int) -> Beat | None:
        for beat in self.beats:
            if (frame := frame - beat.frames) < 0:
                return beat
        return None


@dataclass(frozen=True)
class Cut:
    shots: tuple[Shot, ...]
    caption: str
    """What the viewer must know of the things left out. Empty if none are."""

    @property
    def frames(self) -> int:
        return sum(shot.frames for shot in self.shots) + END_CARD_FRAMES


def cut_town(story: Story, share: float = 1) -> Cut:
    """`share` scales the time that a town may take at most."""
    outline, beats = story.outline, _all_beats(story)
    reading = min(_READING_SECONDS + _MORE_FOR_AN_HOUR * outline.hours, _MOST_READING_SECONDS)
    chosen = _choose(story, beats, share * reading * FRAMES_A_SECOND)
    by_minute = defaultdict(list)
    for beat in chosen:
        by_minute[beat.minute].append(beat)
    unhurried = sum(_TICK_SECONDS[bustle] for bustle in outline.bustle.values())
    haste = max(1, unhurried / (share * _MOST_SECONDS_OF_TICKS))
    shots, owed = [], 0.0
    for minute, bustle in outline.bustle.items():
        whole, owed = divmod(owed + _TICK_SECONDS[bustle] * FRAMES_A_SECOND / haste, 1)
        own = tuple(by_minute.get(minute, ()))
        # The last tick is what the end card lies on, and the first is a player's poster.
        least = minute in (outline.scenario.start, next(reversed(outline.bustle)))
        shots.append(Shot(minute, max(int(whole), sum(beat.frames for beat in own), int(least)), own))
    return Cut(tuple(shots), _caption(beats, chosen))


def _all_beats(story: Story) -> list[Beat]:
    """In the order of time. Within a tick changes come first, as they do in the town."""
    taught = defaultdict(list)
    for number, news in enumerate(story.report.news):
        for knower in news.knowers:
            taught[knower.how, knower.minute, knower.resident].append(number)
    beats = [
        Beat(edit.minute, edit, tuple(taught.pop(("whisper", edit.minute, edit.resident or ""), ())))
        for edit in story.outline.edits
    ]
    beats += (
        Beat(minute, line, tuple(taught.pop(("told", minute, line.listener), ())))
        for minute, line in story.outline.lines
    )
    return sorted(beats, key=lambda beat: beat.minute)


def _choose(story: Story, beats: Sequence[Beat], frames: float) -> list[Beat]:
    """Changes from outside, then lines that bring someone news, then those about it, then the rest."""
    ranks: list[list[int]] = [[], [], []]
    talks = defaultdict(list)
    for number, beat in enumerate(beats):
        if isinstance(beat.what, Edit):
            ranks[0].append(number)
        elif beat.teaches or story.outline.is_news(beat.what.text):
            ranks[1 if beat.teaches else 2].append(number)
        else:
            talks[beat.what.talk].append(number)
    chosen = []
    # The rest comes a conversation at a time, since a lone reply makes no sense.
    for number in chain(*map(_scattered, ranks), *_scattered([*talks.values()])):
        if (frames := frames - beats[number].frames) < 0:
            break
        chosen.append(number)
    return [beats[number] for number in sorted(chosen)]


def _scattered[T](items: Sequence[T]) -> Iterator[T]:
    """The first, the middle one, the quarters and so on: however many are taken, they span the whole."""
    return (items[place] for place in sorted(range(len(items)), key=lambda place: f"{place:032b}"[::-1]))


def _caption(beats: Sequence[Beat], chosen: Sequence[Beat]) -> str:
    parts = []
    for kind, noun in ((Line, "lines"), (Edit, "changes from outside")):
        shown, total = (sum(isinstance(beat.what, kind) for beat in some) for some in (chosen, beats))
        if shown < total:
            parts.append(f"{shown:,} of {total:,} {noun}")
    return f"shows {' and '.join(parts)}" if parts else ""
