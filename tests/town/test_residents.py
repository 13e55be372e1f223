"""What a resident does in one chosen situation."""

from unittest.mock import patch

import pytest

import mario_llm
from mario_llm.api import town as api
from mario_llm.core.run import Run
from mario_llm.town.history import History
from mario_llm.town.measures.topics import shared_embedder
from tests.support.towns import HAMLET, at_spot, calls_of, in_process, moments_of, run_hamlet, stays
from tests.support.townsfolk import InProcessTownsfolk, Townsfolk, purpose_of

QUIET = {
    "talkative": 0,
    "day": stays,
    "steps": at_spot(),
    "react": lambda _, draft: draft | {"choice": "go on"},
}


def doing(run, name):
    return {tick.minute: residents[name] for tick, residents, _ in moments_of(run)}


def test_a_burning_stove_reaches_only_the_resident_who_can_see_it(tmp_path):
    def ada_cooks(prompt, draft):
        return (at_spot("kitchen") if "You are Ada" in prompt else at_spot("hall"))(prompt, draft)

    with in_process(**QUIET | {"steps": ada_cooks}):
        run = run_hamlet(tmp_path).run
        assert mario_llm.town_set(run, "STOVE", "burning") == "Inn: kitchen: stove"
        mario_llm.resume(run, hours=2)
    alarmed = [call for call in calls_of(run) if "burning" in call.prompt]
    assert {call.resident for call in alarmed} == {"Ada Fox"}
    assert (alarmed[0].minute, alarmed[0].purpose) == (600, "react")
    assert {me.place for me in doing(run, "Bo Crane").values()} == {"Inn"}


def test_a_resident_who_walks_in_on_a_fire_replans_and_puts_it_out(tmp_path):
    def steps(prompt, draft):
        if "on this: fighting the fire" in prompt:
            return at_spot("kitchen: stove", during="smoking", after="sooty")(prompt, draft)
        return at_spot("kitchen: stove" if "You are Ada" in prompt else "hall")(prompt, draft)

    replies = {
        "steps": steps,
        "react": lambda prompt, draft: (
            draft | {"choice": "change plan" if "- The stove" in prompt else "go on"}
        ),
        "next": lambda *_: {"activity": "fighting the fire", "place": "the inn", "minutes": 15},
    }
    with in_process(**QUIET | replies):
        run = run_hamlet(tmp_path, HAMLET + '[[events]]\nat = "9am"\nobject = "stove"\nstate = "burning"').run
    stove = {tick.minute: things["Inn: kitchen: stove"] for tick, _, things in moments_of(run)}
    assert (stove[540].state, stove[540].user) == ("burning", None)
    assert (stove[545].use, stove[545].user) == ("smoking", "Ada Fox")
    assert stove[560].state == "sooty"


def test_a_sudden_change_breaks_off_a_conversation(tmp_path):
    event = '[[events]]\nat = "9:10"\nobject = "table"\nstate = "collapsing"'
    with in_process(talkative=1, day=stays, steps=at_spot(), say=lambda _, draft: draft | {"goodbye": "no"}):
        run = run_hamlet(tmp_path, HAMLET + event).run
    assert [(c.minute, c.purpose) for c in calls_of(run) if c.purpose == "say"][:2] == [(545, "say")]
    assert {c.resident for c in calls_of(run) if c.minute == 550 and "collapsing" in c.prompt} == {
        "Ada Fox",
        "Bo Crane",
    }


@pytest.mark.parametrize(("day", "hours", "noon"), [("today", 4, 720), ("tomorrow", 28, 2160)])
def test_an_accepted_invitation_is_planned_and_kept(tmp_path, day, hours, noon):
    def homebody(prompt, draft):
        if "You are Bo" not in prompt:
            return stays(prompt, draft)
        parts = {key: "Hut" for key in draft if key.startswith("place_")}
        return draft | parts | ({"place_1": "Inn", "start_2": "10:00"} if "Monday" in prompt else {})

    replies = {
        "day": homebody,
        "react": lambda _, draft: draft | {"choice": draft["choice"].replace("change plan", "go on")},
        "takeaway": lambda prompt, draft: draft | {"agreed": "You are Bo" in prompt and not promised},
        "appointment": lambda *_: promised.append(1) or promise,
    }
    promised, promise = (
        [],
        {"activity": "dancing", "place": "Inn", "day": day, "time": "12 pm", "minutes": "60"},
    )
    with in_process(talkative=1, steps=at_spot(), **replies):
        run = run_hamlet(tmp_path, hours=hours).run
    bo = doing(run, "Bo Crane")
    assert bo[noon - 30].place == "Hut"
    assert all((bo[minute].place, bo[minute].walk) == ("Inn", None) for minute in range(noon, noon + 60, 5))


def test_a_closed_place_is_not_entered_and_the_resident_is_told_why(tmp_path):
    def to_the_inn(prompt, draft):
        return draft | {key: "Inn" for key in draft if key.startswith("place_")}

    with in_process(**QUIET | {"day": to_the_inn}):
        run = run_hamlet(tmp_path, HAMLET.replace('"8am"', '"11am"'), hours=4).run
    arrival = min(m for m, me in doing(run, "Cy Moss").items() if me.place == "Inn" and me.room)
    assert 660 <= arrival <= 730
    assert any("Inn is closed. It is open 11:00-22:00" in call.prompt for call in calls_of(run))
    assert doing(run, "Ada Fox")[540].room == "hall"


def test_two_who_want_one_bathroom_take_turns(tmp_path):
    with in_process(**QUIET | {"steps": at_spot("bathroom")}):
        run = run_hamlet(tmp_path, hours=0.25).run
    ada, bo = (doing(run, name)[545] for name in ("Ada Fox", "Bo Crane"))
    assert (ada.room, bo.room, bo.activity) == ("bathroom", "hall", "waiting for the bathroom")


def test_objects_of_a_room_never_entered_are_unknown(tmp_path):
    with in_process(**QUIET):
        run = run_hamlet(tmp_path).run
    assert {call.resident for call in calls_of(run) if "stove" in call.prompt} == {"Ada Fox"}


def test_a_bad_plan_is_asked_again_and_then_counted_as_a_fallback(tmp_path):
    def nowhere(prompt, draft):
        return draft | {"spot_1": "dungeon"} if "You are Cy" in prompt else at_spot()(prompt, draft)

    with in_process(**QUIET | {"steps": nowhere}):
        result = run_hamlet(tmp_path, hours=0.25)
    (_, fallback), *others = History.read(Run(result.run)).fallbacks
    assert (fallback.resident, fallback.call, others, result.fallbacks) == ("Cy Moss", "steps", [], 1)
    assert result.fallback_rate == round(1 / (result.calls - 1), 4)
    assert '"spot_1" must be one of: main room' in fallback.problem
    assert doing(result.run, "Cy Moss")[545].room == "main room"


@pytest.mark.parametrize(
    ("without", "gone"),
    [
        ((), set()),
        ("reflection", {"reflect"}),
        (["Planning"], {"day", "hours"}),
        ("memory", {"reflect", "rate", "takeaway"}),
        ("reflection,planning", {"reflect", "day", "hours"}),
    ],
)
def test_an_ablation_removes_its_calls_and_is_labelled(tmp_path, without, gone):
    def to_the_inn(prompt, draft):
        return draft | {"place": "Inn"}

    with in_process(talkative=1, day=stays, steps=at_spot(), next=to_the_inn):
        result = run_hamlet(tmp_path, "reflect_after = 20\n" + HAMLET, hours=4, without=without)
    calls = calls_of(result.run)
    assert {"reflect", "day", "hours", "rate", "takeaway", "say", "steps"} - {
        c.purpose for c in calls
    } == gone
    assert any("You remember:" in call.prompt for call in calls) == (without != "memory")
    assert bool(mario_llm.town_report(result.run).without) == bool(result.without) == bool(gone)


def test_a_crowd_fits_the_prompt(tmp_path):
    crowd = "".join(
        f'[[residents]]\nname = "Guest {n}"\nabout = "{"A guest. " * 400}"\nhome = "Inn"\n' for n in range(60)
    )
    with in_process(talkative=1, day=stays, steps=at_spot()):
        run = run_hamlet(tmp_path, HAMLET + crowd, hours=0.5).run
    assert max(call.input_tokens for call in calls_of(run) if call.purpose != "day") < 1_500


def test_the_brief_prompts_carry_news_too(tmp_path):
    def tell(prompt, draft):
        return draft | {"say": draft.get("topic", draft["say"])}

    def agree(prompt, draft):
        return draft | ({"agreed": "yes"} if "agreed" in draft else {})

    replies = {"say": tell, "takeaway": agree, "appointment": lambda _, draft: draft | {"day": "today"}}
    with in_process(talkative=1, day=stays, steps=at_spot(), **replies):
        result = run_hamlet(tmp_path, prompt_style="brief")
    assert result.fallbacks == 0
    (news,) = mario_llm.town_report(result.run).news
    assert (news.knowers[1].resident, news.attendance.accepted) == ("Bo Crane", ("Bo Crane",))


def test_a_small_model_must_say_whose_news_it_passes_on(tmp_path):
    def tell(prompt, draft):
        return draft | {"say": draft.get("topic", draft["say"])}

    with in_process(talkative=1, day=stays, steps=at_spot(), say=tell):
        run = run_hamlet(
            tmp_path, HAMLET.replace('home = "Tower"', 'home = "Inn"'), prompt_style="brief", hours=3
        ).run
    tellings = [call for call in calls_of(run) if "'topic'" in call.prompt]
    hearsay = [call for call in tellings if " told me: " in call.prompt.split("'topic'")[1]]
    assert 0 < len(hearsay) < len(tellings)
    for call in tellings:
        assert (" told me that " in call.prompt) == (call in hearsay)


def test_a_small_model_passes_on_news_in_a_chain_that_does_not_grow_and_never_small_talk(tmp_path):
    class Gossip(Townsfolk):
        def answer(self, prompt, schema):
            draft = super().answer(prompt, schema)
            if "choice" in draft and prompt.startswith("You are Ada"):
                return {"choice": "go on"}
            if "say" not in draft:
                return draft | ({"importance": "major"} if "importance" in draft else {})
            opening = schema["properties"]["say"]["pattern"][1:].partition("[")[0]
            news = draft.get("topic", "").split(" told me: ")[-1].strip('"').removeprefix(opening)
            return draft | {"say": opening + news if news else f"How lovely, {len(prompt)}."}

    guests = "".join(
        f'[[residents]]\nname = "Guest {n}"\nabout = "A guest."\nhome = "Inn"\n' for n in "ABCDE"
    )
    with in_process(InProcessTownsfolk(Gossip(talkative=1, day=stays, steps=at_spot()))):
        run = run_hamlet(tmp_path, HAMLET + guests, prompt_style="brief", hours=4).run
    lines = [line.text for _, line in History.read(Run(run)).lines]
    passed_on = [text for text in lines if " told me that " in text or text.startswith("I hear that ")]
    assert any(text.startswith("I hear that Ada Fox says ") for text in passed_on)
    assert all(text.count(" told me ") + text.count(" says ") == 1 for text in passed_on)
    assert not any("How lovely" in text for text in passed_on)
    told = [line for _, line in History.read(Run(run)).lines if line.text in passed_on]
    assert len(told) == len({line.talk for line in told}), "The news was told back to its teller."
    assert "Ada Fox" not in {name for line in told for name in (line.speaker, line.listener)}
    assert not any("How lovely" in call.prompt for call in calls_of(run) if call.purpose == "brief_rate")


def test_what_a_neighbours_sister_said_stays_the_neighbours_news(tmp_path):
    def say(prompt, draft):
        return draft | {"say": f"My sister told me that it will snow, {len(prompt)}."}

    with in_process(
        talkative=1, day=stays, steps=at_spot(), say=say, rate=lambda *_: {"importance": "major"}
    ):
        run = run_hamlet(
            tmp_path, HAMLET.replace('home = "Tower"', 'home = "Inn"'), prompt_style="brief", hours=3
        ).run
    topics = [call.prompt.split("'topic'")[1] for call in calls_of(run) if "'topic'" in call.prompt]
    assert {' told me: "My sister' in topic for topic in topics if "snow" in topic} == {True}


@pytest.mark.parametrize("day", ["tomorrow", "on Tuesday", "on 14th February", "on February 14"])
def test_a_small_model_is_offered_only_the_day_and_the_start_that_were_named(tmp_path, day):
    replies = {
        "say": lambda prompt, draft: draft | {"say": f"Come {day} from 5 to 7 pm, {len(prompt)}."},
        "takeaway": lambda _, draft: draft | {"agreed": "yes"},
    }
    with in_process(talkative=1, day=stays, steps=at_spot(), **replies):
        run = run_hamlet(tmp_path, prompt_style="brief").run
    promises = [it.text for _, it in History.read(Run(run)).memories if it.text.startswith("I agreed")]
    assert promises
    assert all("Tuesday 14 February, 17:00" in text for text in promises)


def test_a_small_models_activities_open_in_different_words_which_are_dropped_again(tmp_path):
    openings = {}

    class Obedient(Townsfolk):
        def answer(self, prompt, schema):
            fields = schema["properties"]
            keys = [key for key in fields if key.startswith(("activity_", "hour_", "step_"))]
            own = {key: fields[key]["pattern"][1:].partition("[")[0] for key in keys}
            openings.setdefault(purpose_of(schema), list(own.values()))
            return super().answer(prompt, schema) | {key: f"{own[key]}baking bread." for key in keys}

    with (
        in_process(InProcessTownsfolk(Obedient(**QUIET))),
        patch.object(api, "SentenceEmbedder", shared_embedder),
    ):
        run = run_hamlet(tmp_path, prompt_style="brief").run
    assert [len(set(openings[purpose])) for purpose in ("day", "hours", "steps")] == [4, 2, 4]
    assert {(me.activity, me.emoji) for me in doing(run, "Ada Fox").values()} == {("baking bread", "🍳")}


def test_a_model_that_writes_far_too_much_is_cut_short(tmp_path):
    class Rambler(Townsfolk):
        def answer(self, prompt, schema):
            draft = super().answer(prompt, schema)
            free = (key for key, kind in schema["properties"].items() if kind == {"type": "string"})
            return draft | {key: f"{draft[key]} \ud83d\x00 {'on and on ' * 2000}" for key in free}

    with in_process(InProcessTownsfolk(Rambler(talkative=1, day=stays, steps=at_spot()))):
        result = run_hamlet(tmp_path, "reflect_after = 20\n" + HAMLET, hours=2)
    assert (result.outcome, result.fallbacks) == ("finished", 0)
    assert max(call.input_tokens for call in calls_of(result.run)) < 3_000
