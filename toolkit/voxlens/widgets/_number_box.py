"""A text box for a number that may have a unit."""

import contextlib
import math
import re
from decimal import Decimal
from typing import Any

import ipywidgets as w

from voxlens.widgets._traits import Refused

PERCENT = "%"
_METRES_IN = {"mm": 0.001, "cm": 0.01, "m": 1.0, "km": 1000.0, "ft": 0.3048, "US ft": 1200 / 3937}
_NO_PLACEHOLDER = "\u200b"  # ipywidgets' own default: a space of no width


class NumberBox(w.Text):
    """A browser's own number box would read 0,5 as 5.

    A box with a `hint` may be left empty, which stands for None. So does the hint itself, typed.

    Attributes:
        unit: may be typed after the number. If it is a length, any other length is converted to
            it. If it is `PERCENT`, the trait is a share.
    """

    unit = ""

    def __init__(self, name: str, label: str, kind: type, hint: str) -> None:
        placeholder = hint or _NO_PLACEHOLDER
        super().__init__(description=label, placeholder=placeholder, continuous_update=False)
        self._name, self._kind, self._may_be_empty = name, kind, bool(hint)

    def text_of(self, value: float | None) -> str:
        if value is None:
            return ""
        return f"{100 * value if self.unit == PERCENT else value:.15g}"

    def number_of(self, typed: str) -> Any:
        text = typed.strip()
        if self._may_be_empty and text.casefold() in ("", self.placeholder.casefold()):
            return None
        text, factor = self._without_unit(text)
        with contextlib.suppress(ValueError):
            if abs(value := self._kind(text) * factor) < math.inf:
                return self._share(value) if self.unit == PERCENT else value
        raise Refused(f"{self._name} is {typed!r}; expected {self._expected()}")

    def _without_unit(self, text: str) -> tuple[str, float]:
        """Return the number's text, and the factor that brings it to the box's unit."""
        if self.unit and text.endswith(self.unit) and self.unit not in _METRES_IN:
            return text.removesuffix(self.unit), 1
        length = re.fullmatch(rf"(.*?)\s*({'|'.join(_METRES_IN)})", text)
        if length and self.unit in _METRES_IN:
            return length[1], _METRES_IN[length[2]] / _METRES_IN[self.unit]
        return text, 1

    def _share(self, percentage: float) -> float:
        if not 0 <= percentage <= 100:
            raise ValueError
        return float(Decimal(repr(percentage)) / 100)  # so that 0.7% is exactly 0.007

    def _expected(self) -> str:
        if self.unit == PERCENT:
            return "a percentage from 0 to 100"
        return "a whole number" if self._kind is int else "a number, such as 0.5"
