"""What the neighbour inspector says."""

from typing import NamedTuple

import numpy as np

from voxlens.cloud import UNKNOWN_UNIT
from voxlens.inspection import Blend, NeighborSearch
from voxlens.widgets._html import bold, counted, number, share_bar, table, text


class Names(NamedTuple):
    query: str = "query"
    point: str = "point"
    value: str = "value"
    units: tuple[str, ...] = (UNKNOWN_UNIT,) * 3

    @property
    def unit(self) -> str:
        """Of a distance. The two kinds of foot are all but equal."""
        alike = len({unit.removeprefix("US ") for unit in self.units}) == 1
        return self.units[0] if alike else "mixed units"


def answer(search: NeighborSearch, query: int, blend: Blend, names: Names) -> str:
    subject, found = bold(f"{names.query.capitalize()} {query}"), int((blend.indices >= 0).sum())
    if not found:
        reason = search.why_alone(query)
        return f"{subject} has no neighbours, since {reason}. {_comparison(search, query)}"
    nearest = f"{names.point} {blend.indices[0]}"
    away = f"{number(blend.distances[0], 3)} {text(names.unit)} away"
    if blend.value is None:
        said = f"{subject} is nearest to {bold(nearest)}, {away}"
        said += (
            f", which has {blend.weights[0]:.0%} of the weight of {counted(found, 'neighbour')}."
        )
    else:
        said = f"{subject} gets {text(names.value)} = {bold(number(blend.value))} from "
        if not search.is_blended:
            said += f"{nearest}, {away}, since {'labels' if search.has_labels else 'such values'} "
            said += "are not blended."
        elif found == 1:
            said += f"{nearest}, {away}."
        else:
            said += f"its {found} nearest {names.point}s; {blend.weights[0]:.0%} of that comes "
            said += f"from {nearest}, {away}."
    truth = search.truth(query)
    if truth is not None and blend.value is not None:
        said += f" Its own is {number(truth)}"
        if not search.has_labels:
            with np.errstate(invalid="ignore"):
                error = np.linalg.norm(np.subtract(blend.value, truth, dtype=np.float64))
            said += f", so the error is {bold(number(error, 3))}"
        said += "."
    return f"{said} {_comparison(search, query)}"


def _comparison(search: NeighborSearch, query: int) -> str:
    if search.compare is None:
        return ""
    if not search.mismatches:
        return f"The compared neighbours are {bold('right')} for every query, ties aside."
    here = "among them" if search.their_neighbors(query)[1].any() else "but not"
    count = bold(f"wrong for {len(search.mismatches):,}")
    return (
        f"The compared neighbours are {count} of {len(search.queries):,} queries, {here} this one."
    )


def details(search: NeighborSearch, query: int, blend: Blend, names: Names) -> str:
    rows = blend.indices[blend.indices >= 0]
    columns = [
        ("#", [str(rank + 1) for rank in range(len(rows))]),
        (names.point, [str(index) for index in rows]),
        (f"distance ({names.unit})", [number(d) for d in blend.distances[: len(rows)]]),
        ("weight", [share_bar(weight) for weight in blend.weights[: len(rows)]]),
    ]
    if search.values is not None:
        columns.append((names.value, [number(value) for value in search.values[rows]]))
    if search.compare is not None:
        theirs = zip(search.compare[query], *search.their_neighbors(query), strict=True)
        columns.append(("compared", [_verdict(*neighbor) for neighbor in theirs]))
    length = max(len(cells) for _, cells in columns)
    padded = [cells + [""] * (length - len(cells)) for _, cells in columns]
    return table([name for name, _ in columns], zip(*padded, strict=True))


def _verdict(index: int, distance: float, wrong: bool) -> str:
    said = f"{index} at {number(distance)}" if np.isfinite(distance) else f"{index}"
    return f'<b class="vx-wrong">{said}: wrong</b>' if wrong else said
