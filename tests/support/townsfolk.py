"""A scripted stand-in for the model of a town. Its replies are valid, varied and of a realistic length.

A reply depends only on its request, so two runs get the same replies. It understands nothing: it repeats
remembered sentences, which is enough to carry news along.
"""

import json
import math
import random
import re
import threading
import time

from mario_llm.llm.types import Reply
from tests.support.loopback import reply

_VERBS = ["sorting", "tidying", "reading", "preparing", "checking", "finishing", "carrying", "sketching"]
_THINGS = ["the morning's orders", "a pile of letters", "some notes", "a simple lunch", "the week's accounts"]
_THINGS += ["a borrowed book", "the shopping", "a pot of tea", "old photographs", "a list of errands"]
_MANNERS = ["with care", "in a hurry", "by the window", "while humming", "once more", "before the rush", ""]
_REMARKS = [
    "It has been a busier day than I expected, and I am glad of a moment's rest.",
    "I keep meaning to ask how your family has been since the winter began.",
    "The weather is supposed to turn by the weekend, so I want to get things done.",
    "That sounds like a lot to take on, but you have always managed somehow.",
    "I was thinking much the same on my way over here this morning.",
    "Let me know if there is anything that I can do to help with it.",
]
_EMOJI = "☕📖🧹🍳📝🛒🌱🔧🎨💻"
_FEW_CHARACTERS_A_TOKEN = 3.5


def purpose_of(schema):
    """Which of the town's prompts a request is."""
    fields = schema["properties"]
    marks = {"start_1": "day", "hour_1": "hours", "step_1": "steps", "choice": "react", "say": "say"}
    marks |= {"takeaway": "takeaway", "day": "appointment", "minutes": "next", "rating_1": "rate"}
    marks |= {"summary": "summary", "answer": "interview", "question_1": "questions", "insight_1": "insights"}
    marks |= {"importance": "rate", "steps": "steps"}
    return next(purpose for field, purpose in marks.items() if field in fields)


class Townsfolk:
    """`overrides` maps a purpose to a function from the prompt and the drafted reply to the reply.

    A list of steps is drafted as the numbered fields step_1, spot_1 and so on.
    """

    keeps_habits = True

    def __init__(self, talkative=0.6, delay=0.0, seed=0, **overrides):
        self.seed = seed
        self.talkative = talkative
        self.delay = delay
        self.overrides = overrides

    def __call__(self, call):
        """As the script of a `Loopback`."""
        text, tokens = self.metered(call.text, call.schema)
        response = reply(call, text, **tokens)
        response.delay = self.delay
        return response

    def metered(self, prompt, schema):
        """The schema counts as input, as it does with hosted models."""
        answer = self.answer(prompt, schema)
        text = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
        sizes = {"input_tokens": len(prompt) + len(json.dumps(schema)), "output_tokens": len(text)}
        return text, {name: math.ceil(size / _FEW_CHARACTERS_A_TOKEN) for name, size in sizes.items()}

    def answer(self, prompt, schema):
        chance = random.Random(f"{self.seed or ''}{prompt}")
        purpose = purpose_of(schema)
        fields = _with_times(schema["properties"]) if purpose == "day" else schema["properties"]
        if is_list := "steps" in fields:
            keys, asked = fields["steps"]["items"]["properties"], re.search(r"(\d+) steps", prompt)
            numbers = range(1, int(asked[1]) + 1 if asked else 6)
            fields = {f"{key}_{n}": kind for n in numbers for key, kind in keys.items()}
        draft = {key: self._field(key, kind, prompt, chance) for key, kind in fields.items()}
        if purpose == "day" and self.keeps_habits:
            _spread_over_the_day(draft, fields, prompt, chance)
        answer = self.overrides.get(purpose, lambda prompt, draft: draft)(prompt, draft)
        if is_list and isinstance(answer, dict) and answer.keys() == draft.keys():
            return {"steps": [{key: answer[f"{key}_{n}"] for key in keys} for n in numbers]}
        return answer

    def _field(self, key, kind, prompt, chance):
        name, choices = re.sub(r"_\d+$", "", key), kind.get("enum")
        remembered = re.findall(
            r"^- (?:\(.*?\) )?(?:.*? told me: \")?(?!\"|My plan)(.{20,}?)\"?$", prompt, re.M
        )
        match name:
            case "choice":
                talks = [choice for choice in choices if choice.startswith("talk")]
                if talks and chance.random() < self.talkative:
                    return chance.choice(talks)
                return "change plan" if "change plan" in choices and chance.random() < 0.1 else "go on"
            case "goodbye" | "agreed":
                return "yes" if chance.random() < {"goodbye": 0.25, "agreed": 0.15}[name] else "no"
            case "rating":
                return str(chance.choice([1, 2, 2, 3, 3, 3, 4, 5, 6, 8]))
            case "day":
                return choices[:2][-1]
            case "time":
                return chance.choice(choices[20:40] or choices)
            case "bedtime" | "wake_up":
                usual = [time for time in choices if time[:2] in ("22", "23", "06", "07")]
                return chance.choice(usual or choices)
            case _ if choices:
                return chance.choice(choices)
            case "evidence":
                return chance.choices(kind["items"]["enum"], k=3)
            case "activity" | "hour" | "step":
                return f"{chance.choice(_VERBS)} {chance.choice(_THINGS)} {chance.choice(_MANNERS)}".strip()
            case "emoji":
                return chance.choice(_EMOJI)
            case "during":
                return chance.choice(["in use", "covered in papers", ""])
            case "after":
                return chance.choice(["clean", "untidy"]) if chance.random() < 0.05 else ""
            case "say" | "answer":
                news = [text for text in remembered if re.search("party|mayor|concert", text)]
                told = chance.choice(news or remembered or _REMARKS) if chance.random() < 0.6 else ""
                return f"{told[:160]} {' '.join(chance.sample(_REMARKS, 1 if told else 2))}".strip()
            case "summary":
                return (
                    re.search(r"You are .*? About you: (.*)", prompt)[1][:450] + " " + chance.choice(_REMARKS)
                )
            case "question":
                return f"What do I gain from {chance.choice(_VERBS)} {chance.choice(_THINGS)}?"
        return f"{chance.choice(_REMARKS)[:-1]}, after {chance.choice(_VERBS)} {chance.choice(_THINGS)}."


class Restless(Townsfolk):
    """Picks among each reply's choices at random, and leaves every object that it uses in a new state."""

    keeps_habits = False

    def _field(self, key, kind, prompt, chance):
        if choices := [True, False] if kind.get("type") == "boolean" else kind.get("enum"):
            return chance.choice(choices)
        if key.startswith("after_"):
            return f"covered in {chance.choice(_THINGS)}"
        return super()._field(key, kind, prompt, chance)


def _with_times(fields):
    """A start that may be any text gets the half hours until three at night to choose from."""
    hour, minute = map(int, fields["start_1"]["enum"][0].split(":"))
    halves = range(2 * hour + minute // 30 + 1, 6 if hour < 3 else 54)
    later = {"enum": [f"{half // 2 % 24:02}:{half % 2 * 30:02}" for half in halves]}
    return {key: later | kind if key.startswith("start_") else kind for key, kind in fields.items()}


def _spread_over_the_day(draft, fields, prompt, chance):
    """Seven parts or so. Most are spent at work or where people meet, and the last at home."""
    count = sum(key.startswith("start_") for key in fields)
    places = fields["place_1"]["enum"]
    haunts = [place for place in places if re.search("Cafe|Square|Park|Pub", place)]
    for number in range(1, count + 1):
        times = fields[f"start_{number}"]["enum"]
        draft[f"start_{number}"] = times[min(max(4 * number - 5 + chance.randint(-1, 1), 0), len(times) - 1)]
        own = places[1] if "(your work" in prompt else places[0]
        usual = chance.choice([own, own, chance.choice(haunts or places), chance.choice(places)])
        draft[f"place_{number}"] = places[0] if number == count > 1 else usual


class InProcessTownsfolk:
    """The same as a model, with no HTTP. It keeps each prompt, and the time that it took itself."""

    paid = False

    def __init__(self, townsfolk=None, keeps_prompts=True):
        self.townsfolk = townsfolk or Townsfolk()
        self.prompts = [] if keeps_prompts else None
        self.seconds = 0.0
        self._lock = threading.Lock()

    def complete(self, request):
        started = time.perf_counter()
        prompt = "\n".join(part for message in request.messages for part in message.parts)
        text, tokens = self.townsfolk.metered(prompt, request.schema)
        with self._lock:
            if self.prompts is not None:
                self.prompts.append((purpose_of(request.schema), prompt))
            self.seconds += time.perf_counter() - started
        return Reply(text, cost_usd=0.0, **tokens)
