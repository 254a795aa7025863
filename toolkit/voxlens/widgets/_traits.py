"""Typed traits that take NumPy's numbers, and refuse a value in the words of the rest of voxlens.

traitlets' own numbers refuse NumPy's, and its errors are neither a ValueError nor a TypeError.
"""

import contextlib
import math
import operator
from collections.abc import Iterator
from typing import Any

import traitlets as t

from voxlens.runtime import choose_device, one_of, real_number


class Refused(t.TraitError, ValueError):
    """A TraitError as from any widget, and a ValueError as from the rest of voxlens."""


class OutOfRange(Refused, IndexError):
    """An index was refused."""


class WrongType(t.TraitError, TypeError):
    """A value was refused for its type."""


@contextlib.contextmanager
def refusing(kind: type[Refused] = Refused) -> Iterator[None]:
    """Raise a check's error as a TraitError, on which traitlets undoes a group of changes."""
    try:
        yield
    except ValueError as error:
        raise kind(str(error)) from None
    except TypeError as error:
        raise WrongType(str(error)) from error


class WholeNumber(t.Int):
    def validate(self, obj: Any, value: Any) -> int:
        try:
            return operator.index(value)
        except TypeError:
            raise WrongType(f"{self.name} is {value!r}; expected an integer") from None


class Number(t.Float):
    """A real number. If it is given a `min` or a `max`, it must be finite and within them."""

    def validate(self, obj: Any, value: Any) -> float:
        with refusing():
            number = real_number(value, str(self.name))
        is_bounded = (self.min, self.max) != (-math.inf, math.inf)
        if is_bounded and not (math.isfinite(number) and self.min <= number <= self.max):
            expected = f"{self.min:g} to {self.max:g}"
            if self.max == math.inf:
                expected = f"a finite number, {self.min:g} or more"
            raise Refused(f"{self.name} is {number:g}; expected {expected}")
        return number


class Choice(t.Enum[str]):
    def validate(self, obj: Any, value: Any) -> str:
        with refusing():
            return one_of(value, str(self.name), tuple(self.values or ()))


class DeviceName(t.Unicode):
    """Takes whatever `device=` takes, and holds the name of that device."""

    def validate(self, obj: Any, value: Any) -> str:
        with refusing():
            return str(choose_device(value))
