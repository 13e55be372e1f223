"""Game time, in minutes since the midnight that began the town's first day."""

import datetime
import re
import unicodedata
from calendar import Day, Month
from dataclasses import dataclass

TICK = 5
HOUR = 60
DAY = 24 * HOUR

_TIME = re.compile(r"(\d{1,2})(?:[:.h](\d\d)(?::00)?|h)? ?(?:([ap])\.? ?m\.?)?")
_NAMED_TIME = re.compile(r"\b(?:\d{1,2}(?::\d\d)? ?[ap]\.?m|\d{1,2}:\d\d|noon)\b")
_SPAN = re.compile(
    r"\b(\d{1,2}(?::\d\d)?) ?([ap]\.?m\.?)? ?(?:to|until|till|[-–]) ?(\d{1,2})(?::\d\d)? ?([ap]\.?m)?", re.I
)
_JAPANESE = re.compile(r"(午前|午後)?(\d{1,2})時(?:(半)|(\d{1,2})分)?")
_NAMED = {"noon": 12 * HOUR, "midday": 12 * HOUR, "midnight": 0}


def parse_time(written: object) -> int | None:
    """The minute of the day that `7am`, `7:00`, `07:00`, `7:30 PM` or `noon` names, or None."""
    text = " ".join(unicodedata.normalize("NFKC", str(written)[:40]).lower().split())
    text = _JAPANESE.sub(_from_japanese, text)
    if not (match := _TIME.fullmatch(text)):
        return _NAMED.get(text)
    hour, minute, half = int(match[1]), int(match[2] or 0), match[3]
    if minute >= HOUR or not (1 <= hour <= 12 if half else hour * HOUR + minute <= DAY):
        return None
    return ((hour % 12 + 12 * (half == "p") if half else hour) * HOUR + minute) % DAY


def _from_japanese(time: re.Match[str]) -> str:
    hour = int(time[2]) % 12 + 12 * (time[1] == "午後") if time[1] else int(time[2])
    return f"{hour}:{30 if time[3] else int(time[4] or 0):02}"


def times_in(text: str) -> list[int]:
    """The times of day that are written unmistakably, with a colon or with am or pm."""
    found = map(parse_time, _NAMED_TIME.findall(unicodedata.normalize("NFKC", text).lower()))
    return [minute for minute in found if minute is not None]


def starts_only(text: str) -> str:
    """With "5 pm" for "5 to 7 pm", and "11 am" for "11 to 1 pm"."""

    def start(span: re.Match[str]) -> str:
        begins, half, ends, last_half = span.groups("")
        if not half and last_half and int(begins.partition(":")[0]) % 12 > int(ends) % 12:
            half = "am" if last_half[0] in "pP" else "pm"
        return f"{begins} {half or last_half}"

    return _SPAN.sub(start, text)


def time_of_day(minute: int) -> str:
    return f"{minute % DAY // HOUR:02}:{minute % HOUR:02}"


def spoken_time(minute: int) -> str:
    hour, minutes = divmod(minute % DAY, HOUR)
    return f"{(hour - 1) % 12 + 1}{f':{minutes:02}' if minutes else ''} {'am' if hour < 12 else 'pm'}"


def next_time(minute_of_day: int, earliest: int) -> int:
    """The first moment from `earliest` on at which the clock shows this."""
    return earliest + (minute_of_day - earliest) % DAY


def on_tick(minutes: float) -> int:
    return round(minutes / TICK) * TICK


@dataclass(frozen=True)
class Calendar:
    """Its words are the same in every locale, since they go into prompts."""

    first_day: datetime.date

    def date(self, minute: int) -> datetime.date:
        return self.first_day + datetime.timedelta(days=minute // DAY)

    def weekday(self, minute: int) -> str:
        return Day(self.date(minute).weekday()).name.title()

    def day(self, minute: int) -> str:
        date = self.date(minute)
        return f"{self.weekday(minute)} {date.day} {Month(date.month).name.title()}"

    def is_named(self, minute: int, now: int, text: str) -> bool:
        """Whether the text names that day, by its weekday, by its date or as tomorrow."""
        weekday, number, month = self.day(minute).split()
        day = rf"{number}(?:st|nd|rd|th)?"
        names = [weekday, rf"{day} (?:of )?{month}", rf"{month} {day}"]
        names += ["tomorrow"] * (minute // DAY == now // DAY + 1)
        return bool(re.search(rf"\b(?:{'|'.join(names)})\b", text, re.IGNORECASE))

    def moment(self, minute: int) -> str:
        return f"{self.day(minute)}, {time_of_day(minute)}"

    def short(self, minute: int) -> str:
        return f"{self.weekday(minute)[:3]} {time_of_day(minute)}"
