"""Dates and times in their common spellings."""

import datetime
import functools
import re
from contextlib import suppress

#: The orders in which a date of three numbers may be written, unless it starts with four digits.
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day first", "month first", "year first"
ORDERS = {
    DAY_FIRST: ("%d %m %Y", "%d %m %y"),
    MONTH_FIRST: ("%m %d %Y", "%m %d %y"),
    YEAR_FIRST: ("%y %m %d",),
}
_CLEAR_FORMATS = (
    *("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y"),
    *("%Y %m", "%m %Y", "%b %Y", "%Y %b", "%b %y"),
)
_MONTH = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? "
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_ONE_TO_TWELVE = r"(0?[1-9]|1[0-2])"

LIKE_DATES = (
    rf"({_WEEKDAY})?(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.] ?\d\d?[-/.] ?\d\d(\d\d)?"
    rf"|{_DAY}( of)?[-/ ]?{_MONTH}[-/., ]*\d\d(\d\d)?|{_MONTH}\.?[-/ ]?{_DAY}[-/, ]+\d\d(\d\d)?"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?|\d\d?\.? \pL{{3,9}}\.? \d{{4}})([ t,:].*)?"
)
LIKE_MONTHS = (
    rf"\d{{4}}[-/]{_ONE_TO_TWELVE}|{_ONE_TO_TWELVE}[-/]\d{{4}}|\d{{4}}[-/ ]{_MONTH}"
    rf"|{_MONTH}([-/., ]*\d{{4}}|-\d\d| '\d\d)"
)
LIKE_TIMES = r"\d\d?(:[0-5]\d(:[0-5]\d([.,]\d+)?)?(\s*[ap]\.?m\.?)?|\s*[ap]\.?m\.?)"
_DAYS = r"(-?\d+) days?,? ?\+?"  # as Python and pandas write them
_HOURS = r"\d+:[0-5]\d:[0-5]\d(\.\d+)?"
LIKE_DURATIONS = rf"{LIKE_TIMES}|({_DAYS})?{_HOURS}"
_STAMP = re.compile(
    rf"(?:{_WEEKDAY})?(?P<day>.*?)(?:(?:[\s,t:]|\sat\s)+(?P<time>{LIKE_TIMES})\s*"
    r"(?P<zone>z|(?:utc|gmt)?(?P<offset>[+-]\d\d:?(\d\d)?)|utc|gmt)?)?",
    re.IGNORECASE,
)


@functools.lru_cache(2**17)
def since_midnight(text: str) -> datetime.timedelta | None:
    """A time of day or a duration, or None if the text is neither."""
    if days := re.fullmatch(rf"{_DAYS}({_HOURS})?", text):
        rest = since_midnight(days[2] or "0:00")
        return None if rest is None else datetime.timedelta(int(days[1])) + rest
    if not re.fullmatch(LIKE_DURATIONS, text, re.IGNORECASE):
        return None
    hours, minutes, seconds, *_ = *re.findall(r"\d+(?:\.\d+)?", text.replace(",", ".")), "0", "0"
    if half := re.search("[ap]", text.lower()):
        if int(hours) > 12:
            return None
        hours = int(hours) % 12 + 12 * (half[0] == "p")
    return datetime.timedelta(hours=int(hours), minutes=int(minutes), seconds=float(seconds))


@functools.lru_cache(2**17)
def _day(text: str, order: str) -> datetime.datetime | None:
    words = re.findall(r"\d+|[^\W\d]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b( of)?", "", text.lower()))
    fields = " ".join(word[:3] if re.fullmatch(_MONTH, word) else word for word in words)
    for form in (*_CLEAR_FORMATS, *ORDERS.get(order, ())):
        with suppress(ValueError):
            return datetime.datetime.strptime(fields, form)
    return None


def date_of(text: str, order: str) -> datetime.datetime | None:
    """The date in a text, or None. `order` is one of `ORDERS`, or a format for `strptime`."""
    if order not in ORDERS:
        with suppress(ValueError):
            return datetime.datetime.strptime(text, order)
    with suppress(ValueError):
        return datetime.datetime.fromisoformat(text)
    if not (parts := _STAMP.fullmatch(text)) or (day := _day(parts["day"], order)) is None:
        return None
    if (time := since_midnight(parts["time"] or "0:00")) is None:
        return None
    with suppress(ValueError):
        offset = f"2000-01-01T00:00{parts['offset'] or 'Z'}"
        zone = datetime.datetime.fromisoformat(offset).tzinfo if parts["zone"] else None
        return (day + time).replace(tzinfo=zone)
    return None


def orders_of(texts: list[str]) -> list[str]:
    """The orders with which the most dates can be read; none if it makes no difference."""
    days = {
        found[0]
        for text in texts
        if (found := re.search(r"(?<![\d/.:-])\d\d?[-/.] ?\d\d?[-/.] ?\d+", text))
    }
    readings = {order: [_day(day, order) for day in days] for order in ORDERS}
    if not any("-" in day for day in days):  # with other marks, a short year comes last
        del readings[YEAR_FIRST]
    if any("." in day for day in days) and None not in readings[DAY_FIRST]:
        return [DAY_FIRST]
    fewest = min(reading.count(None) for reading in readings.values())
    best = [order for order, reading in readings.items() if reading.count(None) == fewest]
    are_alike = len(best) > 1 and all(readings[order] == readings[best[0]] for order in best)
    return [] if are_alike else best
