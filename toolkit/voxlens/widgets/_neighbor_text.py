"""What the neighbour inspector says."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from voxlens.cloud import UNKNOWN_UNIT
from voxlens.inspection import Blend, Fault, NeighborSearch
from voxlens.jobs import column, number
from voxlens.runtime import counted
from voxlens.widgets._html import bold, share_bar, spaced, table_of


class Names(NamedTuple):
    """What a page calls things. In the dashboard, the queries are points and the points voxels."""

    query: str = "query"
    point: str = "point"
    value: str = "value"
    unit: str = UNKNOWN_UNIT  # of a distance


def answer(search: NeighborSearch, query: int, blend: Blend, names: Names) -> Markup:
    said = bold(f"{names.query.capitalize()} {query}")
    if search.rules.splits is not None:
        said += f", of cloud {search.rules.clouds_of(query)},"
    if (blend.indices >= 0).any():
        said += _origin(search, blend, names) + _error(search, query, blend)
    else:
        said += f" has no neighbours, since {search.why_alone(query)}."
    return spaced([said, _comparison(search, query)])


def _origin(search: NeighborSearch, blend: Blend, names: Names) -> Markup:
    """Say which neighbours the query's value comes from."""
    found, weight = int((blend.indices >= 0).sum()), f"{blend.weights[0]:.0%}"
    nearest = f"{names.point} {blend.indices[0]}"
    away = f"{number(blend.distances[0], 3)} {names.unit} away"
    if blend.value is None:
        said = " is nearest to " + bold(nearest) + f", {away}, "
        return said + f"which has {weight} of the weight of {counted(found, 'neighbour')}."
    said = f" gets {names.value} = " + bold(number(blend.value)) + " from "
    if not search.is_blended:
        kind = "labels" if search.has_labels else "such values"
        return said + f"{nearest}, {away}, since {kind} are not blended."
    if found == 1:
        return said + f"{nearest}, {away}."
    said += f"its {found} nearest {names.point}s; "
    return said + f"{weight} of that comes from {nearest}, {away}."


def _error(search: NeighborSearch, query: int, blend: Blend) -> str:
    """Compare the blend with the query's own value, where that is known."""
    truth = search.truth(query)
    if truth is None or blend.value is None:
        return ""
    if search.has_labels:
        return f" Its own is {number(truth)}."
    with np.errstate(invalid="ignore"):
        error = np.linalg.norm(np.subtract(blend.value, truth, dtype=np.float64))
    return f" Its own is {number(truth)}, so the error is " + bold(number(error, 3)) + "."


class _Wording(NamedTuple):
    name: str
    remedy: str


_FAULTS = {
    Fault.TOO_FAR: _Wording("too far", ""),
    Fault.MISSING: _Wording("missing", "If that search had a radius, pass radius=."),
    Fault.REPEATED: _Wording("repeated", "If that search had a radius, pass radius=."),
    Fault.BEYOND_RADIUS: _Wording(
        "beyond the radius", "Check whether it takes the radius or its square."
    ),
    Fault.ITSELF: _Wording(
        "the query itself", "Search for one more, and drop the query's own index."
    ),
    Fault.OTHER_CLOUD: _Wording(
        "in another cloud", "Give that search the batch, or run it on each cloud."
    ),
}
_REMEDIES_BY_CAUSE = {
    "local": "They are right if counted within each cloud: add splits[b] to those of cloud b.",
    "self": "They are right but for leaving each query itself out: pass exclude_self=True.",
    "rounding": "Expanding distances in float32 errs by this much: centre the points first.",
    "batch": "If the arrays hold several clouds, pass splits=.",
}


def _comparison(search: NeighborSearch, query: int) -> str:
    if search.comparison is None:
        return ""
    if not search.mismatches:
        return "The compared neighbours are " + bold("right") + " for every query, ties aside."
    fault = search.comparison.faults[query]
    here = f"among them this one ({_FAULTS[fault].name})" if fault else "but not this one"
    count = bold(f"wrong for {len(search.mismatches):,}")
    return "The compared neighbours are " + count + f" of {len(search.queries):,} queries, {here}."


def advice(search: NeighborSearch) -> str:
    """Say what is wrong with the compared neighbours, and what would correct it."""
    if search.comparison is None or not search.mismatches:
        return ""
    counts = np.bincount(search.comparison.faults, minlength=len(Fault))
    found = sorted((fault for fault in _FAULTS if counts[fault]), key=lambda fault: -counts[fault])
    said = "; ".join(f"{_FAULTS[fault].name} for {counts[fault]:,}" for fault in found)
    remedy = _REMEDIES_BY_CAUSE.get(search.likely_cause) or _FAULTS[found[0]].remedy
    return f"A neighbour is {said}. {remedy}".strip()


def details(search: NeighborSearch, query: int, blend: Blend, names: Names) -> str:
    rows = blend.indices[blend.indices >= 0]
    columns: list[tuple[str, Sequence[str]]] = [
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
    if not fault:
        return said
    return Markup('<b class="vx-wrong">{}: wrong, {}</b>').format(said, _FAULTS[fault].name)
