"""Numbers as people write them: with either decimal mark, thousands, a currency or a unit."""

import re
from collections import Counter
from typing import Any

from gpuensemble.cli.libraries import arrow, compute, matching

_DIGITS = {
    ".": r"(\d*|[1-9]\d{0,2}(([,' ]\d{3})+|(,\d\d)+,\d{3}))(\.\d*)?",
    ",": r"(\d*|[1-9]\d{0,2}([.' ]\d{3})+)(,\d*)?",
}
_PARTS = (
    r"^(?P<before>[(+-]?) ?(?P<currency>[A-Z]{0,3}\p{Sc}|[A-Z]{3} |(?:kr|Rs|Fr)\.?|) *"
    r"(?P<sign>[(+-]?)(?P<digits>[\d.,' ]*\d[.,]?)(?P<exponent>(?:[eE][+-]?\d+)?)\)? ?"
    r"(?P<unit>(?:[%\p{Sc}°\pL][\p{Sc}\pL/.23]*)?)(?P<after>[)-]?)$"
)
_PLAIN_FORMS = {
    r"[\p{Pd}\x{2212}]": "-",
    r"\x{2019}": "'",
    r"^(\p{Sc}) *-$": r"\1 0",  # the zero of accounts
    "^(?i:true)$": "1",
    "^(?i:false)$": "0",
}
_BAND = r"[<>≤≥]=? ?\d.*|\d+ ?\+.*|\d{1,3} ?- ?\d{1,3}( .*)?"
_CURRENCIES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|MXN|SEK|NOK|DKK|PLN|kr|zł|Kč"
_USUAL_UNITS = rf"|%|[A-Z]{{0,3}}\p{{Sc}}|{_CURRENCIES}"
_FEWEST_WITH_UNIT = 3


def plain_numbers(text: Any) -> Any:
    """The text as float64, if all of it is written as programs write numbers; else None."""
    try:
        text[:100].cast("float64")  # since each value that fails costs a message
        return text.cast("float64")
    except arrow.ArrowInvalid:
        return None


def unit_name(unit: str) -> str:
    """A unit's normal form, which is the same for `Star` and `stars`."""
    return re.sub(r"(?<=..)s$", "", unit.lower())


class Amounts:
    """A column of trimmed text, parsed into signs, digits and units.

    A cell that is no amount has null parts.
    """

    def __init__(self, text: Any, thousands: str = "") -> None:
        self._written = text
        text = compute.utf8_normalize(text, "NFKC")
        custom = {rf"(\d){re.escape(thousands)}": r"\1'"} if thousands.strip("., ") else {}
        for pattern, plain in (_PLAIN_FORMS | custom).items():
            text = compute.replace_substring_regex(text, pattern, plain)
        parts = compute.extract_regex(text, _PARTS).flatten()
        before, currency, sign, self.digits, self._exponent, unit, after = parts
        self._is_negative = matching(_joined(before, sign, after), r".*[(-].*")
        self._currency, self.units = currency, compute.utf8_trim(_joined(currency, unit), " .")
        self._fits = {mark: matching(self.digits, form) for mark, form in _DIGITS.items()}

    def marks(self) -> list[str]:
        """The decimal marks with which the most can be read."""
        counts = {mark: compute.sum(fits).as_py() or 0 for mark, fits in self._fits.items()}
        return [mark for mark, count in counts.items() if count == max(counts.values())]

    def share_with(self, characters: str) -> float:
        """The share of values whose digits have any of these characters."""
        found = compute.match_substring_regex(self.digits, f"[{characters}]")
        return compute.mean(found).as_py() or 0.0

    def look_like_numbers(self) -> Any:
        """Which of these distinct values are numbers.

        Digits beside a word are a name, unless most values share that word.
        """
        fits = compute.or_(*self._fits.values()).fill_null(False)
        counts = Counter(self.units.filter(fits).to_pylist())
        least = max(_FEWEST_WITH_UNIT, len(fits) / 2)
        shared = [unit for unit, count in counts.items() if count >= least and unit != "th"]
        is_usual = matching(self.units, _USUAL_UNITS)
        is_shared = compute.is_in(self.units, arrow.array(shared, self.units.type))
        has_cents = matching(self.digits, r".*[.,]\d\d")
        is_code = compute.and_not(matching(self._currency, "[A-Z]+ "), has_cents)
        has_fraction = matching(self.digits, r"\d+[.,]\d+")
        is_scaled = compute.and_(matching(self.units, "[kmb]"), has_fraction)
        has_unit = compute.or_(compute.and_not(is_shared, is_code), is_scaled)
        return compute.and_kleene(fits, compute.or_(is_usual, has_unit))

    def look_like_labels(self) -> bool:
        """Whether these distinct values are bands, as `10+ years`, or sizes, as `32A` and `34B`."""
        if compute.any(matching(self._written, _BAND)).as_py():
            return True
        is_usual = matching(self.units, _USUAL_UNITS).fill_null(False)
        is_bare = compute.and_not(is_usual, matching(self._written, "true|false"))
        units = {unit and unit_name(unit) for unit in self.units.to_pylist()}
        return compute.mean(is_bare).as_py() < 0.5 and len(units) > 1

    def values(self, mark: str) -> Any:
        """The numbers as float64, with null for what cannot be read. 12% is 0.12."""
        digits = compute.if_else(self._fits[mark], self.digits, None)
        digits = compute.replace_substring_regex(digits, rf"[^\d{mark}]", "")
        is_percent = compute.and_(matching(self.units, "%"), matching(self._exponent, ""))
        exponent = compute.if_else(is_percent, "e-2", self._exponent)
        values = _joined(compute.replace_substring(digits, mark, "."), exponent).cast("float64")
        return compute.if_else(self._is_negative, compute.negate(values), values)


def _joined(*parts: Any) -> Any:
    return compute.binary_join_element_wise(*parts, arrow.scalar("", parts[0].type))
