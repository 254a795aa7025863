"""How the dashboard shows one of a job's results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from voxlens.jobs._evidence import Evidence


@dataclass(frozen=True)
class Layer:
    """One entry of the dashboard's "Colour by".

    A mask is drawn in two colours, and numbers on a colour scale.

    Attributes:
        name: the value of `color_by`.
        writes: the result that it shows, and the attribute that it downloads as.
        explain: `explain(result, point)` returns the `Evidence` for one row of a `Result`. By
            default that is the point's value, beside those of its neighbours and of the scan.
        mask_names: what the legend calls false and true.
        mask_color: the colour of true, as `"#rrggbb"`, if not the colour of an error.
        is_cluster: the values number clusters, with -1 for noise.
        is_change: the values are signed distances, and the job also writes `significant`. A
            download has all that the job writes.
        is_height: the values are in the unit of z.
        needs_3d: it is not offered for a 2-D cloud.
        needs_up: the function takes z to be up, although the job's `needs_metres` is not set.
        has_button: it has a button in the tab, besides its entry in the list.
    """

    name: str
    writes: str
    explain: Callable[[Any, int], Evidence] | None = None
    mask_names: tuple[str, str] = ("no", "yes")
    mask_color: str | None = None
    is_cluster: bool = False
    is_change: bool = False
    is_height: bool = False
    needs_3d: bool = False
    needs_up: bool = False
    has_button: bool = True
