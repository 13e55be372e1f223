import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mario_llm
from mario_llm import UsageError
from mario_llm.town.scenario import mentions_news
from mario_llm.town.scenario_file import read_scenario, scenario_path
from tests.support.towns import HAMLET, write_scenario


def read(folder, text):
    return read_scenario(write_scenario(folder, text))


@pytest.mark.parametrize(
    ("name", "residents", "places", "start"), [("cafe", 3, 5, 480), ("Smallville", 25, 30, 420)]
)
def test_in_a_bundled_scenario_each_news_is_known_to_one(name, residents, places, start):
    town = read_scenario(scenario_path(name))
    assert (len(town.residents), len(town.places), town.start) == (residents, places, start)
    assert town.news
    for news in town.news:
        knowers = [p.name for p in town.residents if any(map(mentions_news(news), town.first_memories(p)))]
        assert knowers == list(news.known_by)
        assert len(knowers) == 1


@pytest.mark.parametrize(
    ("right", "wrong", "words"),
    [
        ('home = "Hut"', 'home = "Hutt"', "resident 'Bo Crane'.*no place 'Hutt'. Did you mean 'Hut'"),
        ('name = "Cy Moss"', 'name = "ada  fox"', "another resident has this name"),
        ('name = "Tower"', 'name = "The Hut"', "another place has this name"),
        ('start = "9:00"', 'start = "25:00"', "'25:00' is no time of day"),
        ('closes = "10pm"', "closes = 10.3", "10.3 is no time of day"),
        ('closes = "10pm"', 'closes = "13pm"', "place 'Inn'.*no time of day"),
        ('at = "noon"', 'at = "7am"', "before the town starts"),
        ('until = "1pm"', 'until = "11am"', "until must come after at"),
        ('known_by = "Ada"', 'known_by = ["Eve"]', "no resident 'Eve'"),
        ('starts_at = "Inn"', 'start_at = "Inn"', "Did you mean 'starts_at'"),
        ("hours = 1", "hours = -1", "hours must be a number"),
        ("hours = 1", 'date = "13/02/2023"', "is no date"),
        ('about = "Cy Moss watches birds."', "about = 3", "must be text in quotes"),
        ('about = "Cy Moss watches birds."', f'about = "{"x" * 5000}"', "over the limit of 4,000"),
        ('objects = ["sink"], capacity = 1', 'objects = ["sink"], capacity = 0', "room 'bathroom'.*capacity"),
        ('name = "Cy Moss"', 'name = "All"', "takes 'all' for everyone"),
        ('name = "Tower"', 'name = "Tower: top"', "no colon"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_refused_with_its_line(tmp_path, right, wrong, words):
    line = HAMLET[: HAMLET.index(right)].count("\n") + 1
    with pytest.raises(UsageError, match=rf"hamlet.toml, line {line}\b.*{words}"):
        read(tmp_path, HAMLET.replace(right, wrong, 1))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", r"no \[\[places\]\]"),
        ('[[places]]\nname = "A"', r"no \[\[residents\]\]"),
        (HAMLET.replace('home = "Hut"', ""), r"line 27 \(resident 'Bo Crane'\): home is missing"),
        (HAMLET + '[[events]]\nat = "10am"\nobject = "oven"\nstate = "hot"', "event 1.*no object 'oven'"),
        (HAMLET + '[[events]]\nat = "10am"\nobject = "stove"\nwhisper = "Hi"', "either object and state"),
        (HAMLET.replace('"Hut"', "“Hut”"), "not valid TOML.*line 16.*straight quotes"),
        (
            HAMLET.replace('at = "noon"', "") + '[[events]]\nat = "9am"',
            r"line 38 \(news 'party'\): at is missing",
        ),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=range(8),
)
def test_other_mistakes(tmp_path, text, words):
    with pytest.raises(UsageError, match=words):
        read(tmp_path, text)


@pytest.mark.parametrize("start", ['"9am"', '"09:00"', "9:00", "9am # early", "09:00:00", "9", '"9 AM"'])
def test_a_start_in_any_spelling(tmp_path, start):
    assert read(tmp_path, HAMLET.replace('"9:00"', start)).start == 540


def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path):
    clean = read(tmp_path, HAMLET)
    shouted = re.sub(r"(?m)^(\w+ =|\[\[\w+)", lambda match: match[0].upper(), HAMLET)
    messy = shouted.replace('HOME = "Hut"', 'HOME = " the HUT "').replace("\n", "\r\n\r\n")
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "hamlet.toml").write_bytes(messy.encode(encoding))
        assert read_scenario(tmp_path / "hamlet.toml") == clean


def test_a_resident_knows_public_places_but_no_other_home(tmp_path):
    people = read(tmp_path, HAMLET).person
    assert set(people["Cy Moss"].knows) == {"Tower", "Inn"}
    told = read(tmp_path, HAMLET.replace('home = "Tower"', 'home = "Tower"\nknows = ["Hut"]')).person
    assert set(told["Cy Moss"].knows) == {"Tower", "Hut"}


@given(
    st.sampled_from([n for n, line in enumerate(HAMLET.split("\n")) if re.match(r"\w+ = .*[^\[]$", line)]),
    st.sampled_from(
        ["true", "[]", "{}", "[[1]]", "nan", "1e400", '""', '"\\u0000"', "[{}]", "9999-12-31", "-0"]
    ),
)
def test_any_value_anywhere_gives_a_scenario_or_a_clear_error(tmp_path_factory, number, value):
    lines = HAMLET.split("\n")
    lines[number] = f"{lines[number].split(' = ')[0]} = {value}"
    try:
        assert read(tmp_path_factory.mktemp("any"), "\n".join(lines)).residents
    except UsageError as error:
        assert "hamlet.toml, line" in str(error)


def test_init_writes_a_copy_and_never_overwrites(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy = mario_llm.town_init("smallville")
    assert read_scenario(copy) == read_scenario(scenario_path("smallville"))
    copy.write_text("mine", encoding="utf-8")
    with pytest.raises(UsageError, match="exists already"):
        mario_llm.town_init(out=copy)
    assert copy.read_text(encoding="utf-8") == "mine"
    with pytest.raises(UsageError, match="Did you mean 'smallville'"):
        mario_llm.town_init("smalville")


def test_the_events_that_the_cafe_suggests_work(tmp_path):
    text = scenario_path("cafe").read_text(encoding="utf-8")
    head, events = text.split("# [[events]]", 1)
    fire, whisper = read(tmp_path, f"{head}[[events]]{re.sub('(?m)^# ?', '', events)}").events
    assert (fire.minute, fire.object, fire.text) == (540, "Corner Cafe: front room: stove", "burning")
    assert (whisper.minute, whisper.resident) == (570, "Theo")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (HAMLET, None),
        (HAMLET.replace('name = "party"', 'name = "big_news"'), "which its text lacks"),
        (HAMLET.replace("mends nets", "hates a party"), "known to Bo Crane from the start"),
        (HAMLET.replace('known_by = "Ada"', "").replace("She plans a party.", ""), "known to nobody"),
        (HAMLET.replace('"10pm"', '"11am"'), "closed at that time"),
        (HAMLET + '[[events]]\nat = "9:30pm"\nobject = "stove"\nstate = "hot"', "21:30 comes after the end"),
    ],
    ids=range(6),
)
def test_what_would_spoil_the_report_gets_a_warning(tmp_path, text, words):
    notices = []
    mario_llm.town_run(write_scenario(tmp_path, text), dry_run=True, on_event=notices.append)
    assert [words in notice.text for notice in notices] == [True] * bool(words)


def test_a_name_matches_with_or_without_its_space(tmp_path):
    text = HAMLET.replace("Ada Fox", "佐藤 太郎").replace('"Ada"', '"佐藤太郎"')
    assert read(tmp_path, text).news[0].known_by == ("佐藤 太郎",)
