import pytest

from mario_llm.game.emulator import Position
from mario_llm.game.protocols import Action
from mario_llm.game.steps import Step, Taught
from mario_llm.report.video.story import END_CARD_FRAMES, cut_run

GROUND = Position(area=0, x=40, y=0, distance=0, speed=0, footing="ground")


def step(number, parent, distance, frames=10, attempt=1, **fields):
    return Step(
        number=number,
        attempt=attempt,
        parent=parent,
        action=Action.RIGHT,
        frames=frames,
        buttons=((Action.RIGHT, frames),),
        before=GROUND,
        after=GROUND,
        best_distance=distance,
        best_x=distance + 40,
        progress=None,
        **fields,
    )


def rewound_run(last_ending):
    return [step(1, 0, 10), step(2, 1, 20, ending="died"), step(3, 1, 30, rewound=True, ending=last_ending)]


def attempts(count, frames):
    return [step(n, 0, 100 - abs(n - 2), frames, attempt=n, ending="died") for n in range(1, count + 1)]


def numbers(cut):
    return [shot.step.number for shot in cut.shots]


def lesson(after, text="Jump right just before the Goomba."):
    return Taught(step=after, kind="lesson", text=text)


@pytest.mark.parametrize(
    ("steps", "deaths", "shown", "caption"),
    [
        (rewound_run("cleared"), None, [1, 3], "winning path of a run with 1 rewind"),
        (rewound_run("cleared"), True, [1, 2, 3], ""),
        (rewound_run(None), None, [1, 2, 3], ""),
        (rewound_run(None), False, [1, 3], "furthest path of a run with 1 rewind"),
        (attempts(3, frames=2900), None, [1, 2, 3], ""),
        (attempts(3, frames=3100), None, [2], "best of 3 attempts"),
        (attempts(1, frames=20), False, [1], ""),
        ([], None, [], ""),
    ],
)
def test_which_steps_are_shown_and_what_is_said_of_the_rest(steps, deaths, shown, caption):
    cut = cut_run(steps, [], deaths)
    assert (numbers(cut), cut.caption) == (shown, caption)


def test_a_step_starts_after_the_death_and_the_lesson_before_it():
    cut = cut_run(rewound_run(None), [lesson(2)], deaths=True)
    first, fatal, retry = cut.shots
    [(_, held)] = fatal.lessons
    assert fatal.aftermath > 0
    assert (first.start, fatal.start, retry.start) == (0, 10, 20 + fatal.aftermath + held)
    assert fatal.start == 10
    assert cut.frames == retry.start + 10 + END_CARD_FRAMES


def test_the_best_path_is_not_halted_for_lessons():
    cut = cut_run(rewound_run("cleared"), [lesson(1)], deaths=False)
    assert [shot.start for shot in cut.shots] == [0, 10]


def test_lessons_and_deaths_are_brief_only_when_there_are_very_many():
    def first_shot(count):
        return cut_run(attempts(count, 10), [lesson(n + 1) for n in range(count)], deaths=True).shots[0]

    few, many = first_shot(3), first_shot(300)
    assert few.lessons[0][1] >= 100
    assert 30 <= many.lessons[0][1] <= 60
    assert many.aftermath < few.aftermath


def test_a_lesson_is_held_for_the_same_time_in_both_games():
    cuts = [cut_run(attempts(1, 10), [lesson(1, "x" * 30)], deaths=True, rate=rate) for rate in (50, 60)]
    assert [cut.shots[0].lessons[0][1] / cut.rate for cut in cuts] == [2, 2]


def test_a_correction_before_the_first_move_is_not_lost():
    early = lesson(0)
    assert cut_run(attempts(1, 10), [early], deaths=True).shots[0].lessons[0][0] == early
