"""Numbers, rounded to their errors. They stay numbers until a page's own markup sets them."""

from decimal import Decimal
from typing import NamedTuple

import numpy as np

_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Number(NamedTuple):
    """The digits to show, and the power of ten that they are multiplied by."""

    digits: Decimal
    power: int = 0

    def __str__(self) -> str:
        return f"{self.digits:zf}" + (f"e{self.power}" if self.power else "")

    def in_print(self) -> str:
        """As a sentence in a paper would have it."""
        power = "×10" + str(self.power).translate(_RAISED) if self.power else ""
        return f"{self.digits:zf}{power}"


#: Numbers, with a word or sign between them.
type Cell = tuple[Number | str, ...]


class Cells(NamedTuple):
    """One quantity's part of a table."""

    moments: Cell
    median: Cell
    interval: Cell


def rounded(error: float, *values: float) -> list[Number]:
    """``values``, to the second significant figure of ``error``, and with one power of ten.

    >>> print(*rounded(0.4857, 2.6831, 0.4857))
    2.68 0.49
    >>> print(*rounded(4.9e-61, 1.714e-60, 3.652e-60))
    1.71e-60 3.65e-60
    """
    if not (np.isfinite(values).all() and 0 < error < np.inf):
        return [significant(value, 3) for value in values]
    first = _first_place(max(error, *map(abs, values)))
    last = max(_first_place(error) - 1, first - 16)  # a float has no more digits
    power = first if first < -3 or (last > 0 and first > 4) else 0
    return [Number(round(Decimal(value), -last).scaleb(-power), power) for value in values]


def significant(value: float, count: int) -> Number:
    """A number that has no error, to at most this many significant figures."""
    digits = Decimal(f"{value:.{count}g}")
    power = 0 if -5 < digits.adjusted() < max(count, 6) else digits.adjusted()
    return Number(digits.scaleb(-power), power)


def cells(mean: float, sd: float, median: float, low: float, high: float) -> Cells:
    """Mean ± sd, the median and the interval."""
    if np.isnan(mean) and median in (0, np.inf):
        beyond = "(overflow)" if median else "(underflow)"  # a prefactor that no float can hold
        return Cells(("undefined",), (beyond,), ())
    if low == high:
        return Cells((significant(median, 10), "(fixed)"), (), ())
    error = np.fmin(sd, min(median - low, high - median))
    if low > 0 and high > 10 * low and high - median > 3 * (median - low):  # a skewed scale
        middle, first, last = (rounded(value, value)[0] for value in (median, low, high))
    else:
        middle, first, last = rounded(error, median, low, high)
    moments: Cell = ("undefined",)
    if not np.isnan(sd):
        value, spread, *_ = rounded(sd, mean, sd, low, high)  # with the interval's power of ten
        moments = (value, "±", spread)
    elif not np.isnan(mean):
        moments = (*rounded(error, mean), "±", "undefined")
    return Cells(moments, (middle,), (first, "to", last))


def _first_place(value: float) -> int:
    """The power of ten of the first digit, once ``value`` is rounded to two."""
    return Decimal(f"{value:.1e}").adjusted()
