"""Play a comparison's episodes side by side, within the limits, until all are done or stopped."""

import queue
import threading
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from mario_llm.comparison.grid import Arm, Grid, Inputs, Slot, prepare_episode, read_episode
from mario_llm.comparison.summary import FAILURES_JOURNAL
from mario_llm.comparison.supervisor import POLL_SECONDS, DirectLink, Supervisor
from mario_llm.comparison.worker import Venue
from mario_llm.core.errors import UsageError
from mario_llm.core.events import Event, Listener, Notice
from mario_llm.core.run import RunWriter

# § What a comparison tells its `on_event` callback, always in the thread that called it.


@dataclass(frozen=True)
class Tally(Event):
    """The state of a comparison, sent as it changes."""

    done: int
    total: int
    """The episodes that this call has to play."""
    calls: int
    spent_usd: float
    """Over all resumes."""
    ended: str = ""
    """A line on the episode that has just ended, if one has."""


# § Play a comparison's episodes side by side, within the limits, until all are done or stopped.

DEFAULT_PROVIDER_LIMIT = 16

type Lane = tuple[str, str | None]
_NO_SERVER: Lane = ("", None)


def lane_of(arm: Arm) -> Lane:
    return (arm.provider, arm.settings.base_url) if arm.is_remote else _NO_SERVER


def _loading_order(slot: Slot) -> tuple[str, ...]:
    """A model in this process has no outage to share, so it plays all its episodes while it is loaded."""
    if slot.arm.is_remote or not slot.settings.uses_model:
        return ()
    return slot.settings.model, repr(slot.settings.model_options)


class Schedule:
    def __init__(
        self,
        run: RunWriter,
        grid: Grid,
        slots: Sequence[Slot],
        inputs: Mapping[str, Inputs],
        venue: Venue,
        supervisor: Supervisor,
    ) -> None:
        self._run, self._grid, self._inputs, self._venue, self._supervisor = (
            run,
            grid,
            inputs,
            venue,
            supervisor,
        )
        self._jobs = grid.jobs or venue.default_jobs
        self._total, self._done = len(slots), 0
        self._loads_a_model = any(map(_loading_order, slots))
        self._waiting: dict[Lane, deque[tuple[int, Slot]]] = {}
        for place, slot in enumerate(sorted(slots, key=_loading_order)):
            self._waiting.setdefault(lane_of(slot.arm), deque()).append((place, slot))
        self._playing: dict[threading.Thread, Slot] = {}
        self._ended: queue.SimpleQueue[tuple[threading.Thread, str | BaseException]] = queue.SimpleQueue()
        self._failures = run.journal(FAILURES_JOURNAL)
        self._noted = {entry.get("episode"): entry.get("message") for entry in self._failures}

    def play(self, on_event: Listener, is_hopeless: Callable[[], bool]) -> None:
        """Ctrl-C returns like any other end, with the supervisor `interrupted`."""
        try:
            self._play(on_event, is_hopeless)
        except KeyboardInterrupt:
            self._supervisor.interrupted = True
            on_event(Notice("Stopping. Calls in flight get a few seconds to deliver their replies."))
        except BaseException:
            self._supervisor.interrupted = True
            raise
        finally:
            with suppress(KeyboardInterrupt):  # a second one leaves the threads behind
                for thread in self._playing:
                    while thread.is_alive():
                        thread.join(POLL_SECONDS)

    def _play(self, on_event: Listener, is_hopeless: Callable[[], bool]) -> None:
        told = None
        while True:
            if is_hopeless():
                self._waiting.clear()
            self._start_what_fits()
            if told != (tally := self._tally()):
                on_event(told := tally)
            if not self._playing:
                return
            with suppress(queue.Empty):
                event = self._supervisor.events.get(timeout=POLL_SECONDS)
                if event is not None:
                    on_event(event)
                else:
                    on_event(self._tally(self._end(*self._ended.get())))
                    told = self._tally()

    def _tally(self, ended: str = "") -> Tally:
        return Tally(
            self._done, self._total, self._supervisor.calls, self._supervisor.budget.spent_usd, ended
        )

    def _start_what_fits(self) -> None:
        while lanes := [lane for lane, waiting in self._waiting.items() if waiting and self._has_room(lane)]:
            _, slot = self._waiting[min(lanes, key=lambda lane: self._waiting[lane][0][0])].popleft()
            order = self._supervisor.status(slot.arm)
            if order.kind != "go":
                self._done += 1
                self._note(slot, "stopped by the spending cap" if order.kind == "budget" else order.message)
                continue
            self._note(slot, "")
            thread = threading.Thread(target=self._play_one, args=(slot,), daemon=True)
            self._playing[thread] = slot
            thread.start()

    def _has_room(self, lane: Lane) -> bool:
        busy = Counter(lane_of(slot.arm) for slot in self._playing.values())
        cores = self._venue.cores
        if cores is not None:
            # These play beside the jobs, which mostly wait. A loaded model takes all the cores itself.
            playing_here = busy.pop(_NO_SERVER, 0)
            if lane == _NO_SERVER:
                return playing_here < (1 if self._loads_a_model else min(self._jobs, cores))
        limit = self._jobs if lane == _NO_SERVER else self._grid.limits.get(lane[0], DEFAULT_PROVIDER_LIMIT)
        return busy.total() < self._jobs and busy[lane] < limit

    def _play_one(self, slot: Slot) -> None:
        link = DirectLink(self._supervisor, slot.arm)
        ending: str | BaseException
        try:
            ending = self._venue.play(
                prepare_episode(self._run.path, slot, self._inputs[slot.arm.folder]), link
            )
        except UsageError as error:
            ending = str(error)
        except BaseException as error:  # noqa: BLE001 (raised again in the calling thread)
            ending = error
        link.lose()
        self._ended.put((threading.current_thread(), ending))
        self._supervisor.events.put(None)

    def _end(self, thread: threading.Thread, ending: str | BaseException) -> str:
        slot = self._playing.pop(thread)
        if isinstance(ending, BaseException):
            raise ending
        self._done += 1
        self._note(slot, ending)
        episode = read_episode(self._run.path, slot, ending)
        reach = (
            f"x={episode.x:g}"
            if episode.progress is None and episode.scored
            else f"{episode.progress or 0:.1f}%"
        )
        outcome = episode.outcome.replace("_", " ")
        if len(episode.attempts) > 1:
            reach, outcome = f"{reach} on average", f"{len(episode.attempts)} attempts"
        said = f"{outcome} at {reach}" if episode.scored else f"missing: {episode.missing}"
        return f"{slot.arm.name}, {slot.stage}, episode {slot.number}: {said}"

    def _note(self, slot: Slot, message: str) -> None:
        """Why the episode is missing, or nothing to take an earlier reason back."""
        if self._noted.get(slot.directory, "") != message:
            self._noted[slot.directory] = message
            self._failures.append_next("failure", {"episode": slot.directory, "message": message})
