import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mario_llm.town.clock import DAY, TICK, parse_time, spoken_time, starts_only, time_of_day, times_in
from mario_llm.town.resident import plan as schedule
from mario_llm.town.world import Part, current

ticks = st.integers(0, 300).map(lambda number: number * TICK)


@pytest.mark.parametrize(
    ("written", "minute"),
    [
        *(
            (text, 420)
            for text in ("7am", "7:00", "07:00", "7 AM", "7 a.m.", "7", 7, "07:00:00", "７:００", "7h")
        ),
        ("7:30 PM", 1170),
        ("19.30", 1170),
        ("午後7時半", 1170),
        ("9時5分", 545),
        ("12am", 0),
        ("12 pm", 720),
        ("Noon", 720),
        ("midnight", 0),
        ("24:00", 0),
    ],
)
def test_ordinary_spellings_of_a_time(written, minute):
    assert parse_time(written) == minute


@pytest.mark.parametrize(
    "written", ["25:00", "7:60", "13pm", "0am", "24:30", "7:5", "-7", "", "soon", None, 730]
)
def test_times_that_make_no_sense(written):
    assert parse_time(written) is None


@given(st.integers(0, 3 * DAY))
def test_a_written_time_reads_back(minute):
    assert parse_time(time_of_day(minute)) == parse_time(spoken_time(minute)) == minute % DAY


@given(st.text(max_size=12))
def test_any_text_is_a_minute_of_the_day_or_none(text):
    assert parse_time(text) in (None, *range(DAY))


def test_only_unmistakable_times_are_found_in_speech():
    assert times_in("Bring 2 cakes at 7 P.M., or at 19:30, not at 99:00. I am 7.") == [1140, 1170]


@pytest.mark.parametrize(
    ("text", "starts"),
    [
        ("from 5 to 7 pm", ["17:00"]),
        ("11 to 1 PM, or at noon", ["11:00", "12:00"]),
        ("12-2pm", ["12:00"]),
        ("9:30 am until 4 pm", ["09:30"]),
        ("17:00-19:00", ["17:00"]),
        ("Bring 2 to 3 cakes at 7 pm", ["19:00"]),
        ("Take the 8 to 10:30 am", ["08:00"]),
    ],
)
def test_a_span_in_speech_names_its_start(text, starts):
    assert [time_of_day(minute) for minute in times_in(starts_only(text))] == starts


def assert_covers(parts, start, end):
    assert (parts[0].start, parts[-1].end) == (start, end)
    assert all(part.start < part.end for part in parts)
    assert all(one.end == other.start for one, other in itertools.pairwise(parts))


@given(st.lists(ticks, min_size=1, max_size=8), ticks, ticks, ticks, ticks)
def test_a_day_in_any_disorder_is_mended_and_takes_an_appointment(starts, now, length, wait, stay):
    parts = [Part(start=start, end=0, activity=str(n), place="p") for n, start in enumerate(starts)]
    end = now + length + TICK
    day = schedule.in_order(parts, now, end)
    assert_covers(day, now, end)

    promise = Part(start=now + wait, end=now + wait + stay + TICK, activity="promised", place="q")
    kept = schedule.spliced(day, promise)
    assert_covers(kept, now, max(end, promise.end))
    assert current(kept, promise.start) == current(kept, promise.end - 1) == promise


@given(st.lists(st.sampled_from([5, 10, 15]), min_size=1, max_size=7), ticks, st.integers(0, 12))
def test_steps_fill_their_hour_whatever_they_add_up_to(lengths, start, spare):
    end = start + (len(lengths) + spare) * TICK
    borders = schedule.scaled_borders(lengths, start, end)
    assert (borders[0], borders[-1], len(borders)) == (start, end, len(lengths) + 1)
    assert all(b - a >= TICK and b % TICK == 0 for a, b in itertools.pairwise(borders))


def test_steps_that_add_up_keep_their_lengths():
    assert schedule.scaled_borders([15, 5, 10, 15, 15], 60, 120) == [60, 75, 80, 90, 105, 120]
