"""What the neighbour inspector says."""

from typing import NamedTuple

import numpy as np

from voxlens.cloud import UNKNOWN_UNIT
from voxlens.inspection import Blend, Fault, NeighborSearch
from voxlens.runtime import counted
from voxlens.widgets._html import bold, column, number, share_bar, table_of, text


class Names(NamedTuple):
    query: str = "query"
    point: str = "point"
    value: str = "value"
    unit: str = UNKNOWN_UNIT  # of a distance


def answer(search: NeighborSearch, query: int, blend: Blend, names: Names) -> str:
    subject, found = bold(f"{names.query.capitalize()} {query}"), int((blend.indices >= 0).sum())
    if search.rules.splits is not None:
        subject += f", of cloud {search.rules.clouds_of(query)},"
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


_FAULTS = {
    Fault.TOO_FAR: ("too far", ""),
    Fault.MISSING: ("missing", "If that search had a radius, pass radius=."),
    Fault.REPEATED: ("repeated", "If that search had a radius, pass radius=."),
    Fault.BEYOND_RADIUS: ("beyond the radius", "Check whether it takes the radius or its square."),
    Fault.ITSELF: ("the query itself", "Search for one more, and drop the query's own index."),
    Fault.OTHER_CLOUD: ("in another cloud", "Give that search the batch, or run it on each cloud."),
}
_MENDS = {
    "local": "They are right if counted within each cloud: add splits[b] to those of cloud b.",
    "self": "They are right but for leaving each query itself out: pass exclude_self=True.",
    "rounding": "Expanding distances in float32 errs by this much: centre the points first.",
    "batch": "If the arrays hold several clouds, pass splits=.",
}


def _comparison(search: NeighborSearch, query: int) -> str:
    if search.comparison is None:
        return ""
    if not search.mismatches:
        return f"The compared neighbours are {bold('right')} for every query, ties aside."
    fault = search.comparison.faults[query]
    here = f"among them this one ({_FAULTS[fault][0]})" if fault else "but not this one"
    count = bold(f"wrong for {len(search.mismatches):,}")
    return f"The compared neighbours are {count} of {len(search.queries):,} queries, {here}."


def advice(search: NeighborSearch) -> str:
    """What is wrong with the compared neighbours, and what would mend it."""
    if search.comparison is None or not search.mismatches:
        return ""
    counts = np.bincount(search.comparison.faults, minlength=len(Fault))
    found = sorted((fault for fault in _FAULTS if counts[fault]), key=lambda fault: -counts[fault])
    said = "; ".join(f"{_FAULTS[fault][0]} for {counts[fault]:,}" for fault in found)
    mend = _MENDS.get(search.likely_cause) or _FAULTS[found[0]][1]
    return f"A neighbour is {said}. {mend}".strip()


def details(search: NeighborSearch, query: int, blend: Blend, names: Names) -> str:
    rows = blend.indices[blend.indices >= 0]
    columns = [
        ("#", [str(rank + 1) for rank in range(len(rows))]),
        (names.point, [str(index) for index in rows]),
        (f"distance ({names.unit})", column(blend.distances[: len(rows)])),
        ("weight", [share_bar(weight) for weight in blend.weights[: len(rows)]]),
    ]
    if search.values is not None:
        columns.append((names.value, column(search.values[rows])))
    if search.comparison is not None:
        distances, faults, _ = (each[0] for each in search.comparison.judge(np.array([query])))
        theirs = search.comparison.indices[query], column(distances), faults
        columns.append(("compared", [_verdict(*each) for each in zip(*theirs, strict=True)]))
    return table_of(columns)


def _verdict(index: int, distance: str, fault: Fault) -> str:
    said = f"{index} at {distance}".removesuffix(" at inf")
    return f'<b class="vx-wrong">{said}: wrong, {_FAULTS[fault][0]}</b>' if fault else said
