"""What the probe and load inspectors advise.

A remedy is measured before it is offered, and names only calls that the user's object has: a grid
and a map manage their own tables.
"""

import math
from collections.abc import Callable

from voxlens.hashing import HashStats, expected_probes
from voxlens.inspection import LoadLimit, LoadTrial, TableSnapshot
from voxlens.runtime import counted
from voxlens.widgets._html import bold

_WORTH_A_CHANGE = 1.25  # the ratio of the probes before and after
_ROOMY_LOADS = {"linear": 0.5, "slab": 0.75}


def verdict_on(snapshot: TableSnapshot, *, has_hash_control: bool) -> str:
    """Compare a table's hits with an ideal hash's, and say what would make its searches faster."""
    stats = snapshot.stats
    if not stats.size:
        return ""
    ideal = "an ideal hash with no tombstones" if stats.tombstones else "an ideal hash"
    sentences = (
        f"A hit takes {stats.mean_hit_probes:.2f} probes, at most {stats.max_probes:,}, where "
        f"{ideal} takes {stats.expected_hit_probes:.2f}.",
        _on_the_hash(snapshot, has_hash_control),
        _on_tombstones(snapshot),
        _on_a_full_table(snapshot),
    )
    return " ".join(filter(None, sentences))


def _on_the_hash(snapshot: TableSnapshot, has_hash_control: bool) -> str:
    stats, table = snapshot.stats, snapshot.table
    # Erasing moves no key, so hits stay as long as they were at the load that was filled.
    ideal = expected_probes(table.layout, stats.occupancy)[0]
    if table.hash == "default" or stats.mean_hit_probes <= _WORTH_A_CHANGE * ideal:
        return ""
    better = snapshot.with_default_hash.mean_hit_probes
    if stats.mean_hit_probes <= _WORTH_A_CHANGE * better:
        return ""
    remedy = "use hash='default'" + (f" in {snapshot.made_by}" if snapshot.made_by else "")
    if has_hash_control:
        remedy = "choose default under Hash"
    return (
        f"These keys cluster under the {table.hash} hash: {remedy}, and a hit takes {better:.2f}."
    )


def _on_tombstones(snapshot: TableSnapshot) -> str:
    miss = snapshot.stats.mean_miss_probes
    if not snapshot.stats.tombstones:
        return ""
    better = snapshot.rehashed().mean_miss_probes
    if miss <= _WORTH_A_CHANGE * better:
        return ""
    said = f"A miss walks over the tombstones, and takes {miss:.2f}"
    if snapshot.is_users:
        return f"{said}: after rehash() it takes {better:.2f}."
    return f"{said}. That needs no action: a map clears them itself as it fills."


def _on_a_full_table(snapshot: TableSnapshot) -> str:
    stats, layout = snapshot.stats, snapshot.table.layout
    roomy, limit = _ROOMY_LOADS[layout], LoadLimit.MOST_PROBES[layout]
    if not snapshot.is_users or stats.load_factor <= roomy or stats.mean_miss_probes <= limit:
        return ""
    better = snapshot.rehashed(roomy).mean_miss_probes
    if stats.mean_miss_probes <= _WORTH_A_CHANGE * better:
        return ""
    return (
        f"In a table this full a miss takes {stats.mean_miss_probes:.2f}: after "
        f"rehash(max_load_factor={roomy}) it takes {better:.2f}."
    )


def describe_load(
    chosen: LoadTrial,
    layout: str,
    hash: str,
    erased: float,
    find_fullest: Callable[[], float | None],
    own: TableSnapshot,
) -> str:
    """Give the figures of the private table, and say how full one may be."""
    stats = chosen.stats
    if not stats.size:
        return "There are no keys to measure."
    said = _figures(stats, layout)
    if chosen.rehashed:
        without = "after rehash()" if own.is_users else "without them"
        said += "Erasing left " + bold(counted(stats.tombstones, "tombstone"))
        return said + (
            f", which a miss must walk over: {without} it takes "
            f"{chosen.rehashed.mean_miss_probes:.2f}."
        )
    if stats.size < chosen.filled:
        return said + "Erasing left no tombstones, since slabs keep their chains packed."
    if erased:
        share = f"{100 * erased:.3g}% of {counted(stats.size, 'key')}"
        said += f"Nothing is erased, since {share} is less than one. "
    fullest = find_fullest()
    return (
        said + _on_the_load(fullest, layout, hash) + _on_the_users_load(own, fullest, layout, hash)
    )


def _figures(stats: HashStats, layout: str) -> str:
    hit, miss = bold(f"{stats.mean_hit_probes:.2f}"), bold(f"{stats.mean_miss_probes:.2f}")
    # Erasing moves no key, so hits too stay as long as they were at the load that was filled.
    ideal_hit, ideal_miss = expected_probes(layout, stats.occupancy)
    said = "At load " + bold(f"{stats.load_factor:.2f}")
    if stats.tombstones:
        said += f", erased from {stats.occupancy:.2f},"
    said += " a hit takes " + hit + " probes and a miss " + miss
    said += f" (an ideal hash: {ideal_hit:.2f} and {ideal_miss:.2f}), "
    return said + f"for {stats.nbytes / stats.size:.0f} bytes a key. "


def _on_the_load(fullest: float | None, layout: str, hash: str) -> str:
    within = f"within {LoadLimit.MOST_PROBES[layout]} probes"
    if fullest is None:
        remedy = "" if hash == "default" else ": choose default under Hash"
        return f"Even the least load does not keep a miss {within}{remedy}"
    if fullest == math.inf:
        return f"A miss is {within} even in the fullest table of these keys"
    return "Fill to " + bold(f"{fullest:.2f}") + f" at most to keep a miss {within}"


def _on_the_users_load(own: TableSnapshot, fullest: float | None, layout: str, hash: str) -> str:
    stats, table = own.stats, own.table
    said = f"; {own.name} is at {stats.load_factor:.2f}"
    if table.layout != layout:
        return f"{said} in the {table.layout} layout."
    if table.hash != hash:
        return f"{said} with the {table.hash} hash."
    if stats.tombstones:
        said += f", or {stats.occupancy:.2f} with its tombstones"
    said += f", where a miss takes {stats.mean_miss_probes:.2f}."
    limit = LoadLimit.MOST_PROBES[layout]
    if own.is_users and fullest and stats.load_factor > fullest and stats.mean_miss_probes > limit:
        better = own.rehashed(fullest).mean_miss_probes
        said += f" After rehash(max_load_factor={fullest:.2f}) it takes {better:.2f}."
    return said
