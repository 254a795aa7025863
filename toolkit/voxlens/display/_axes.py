"""The ticks and the colour bar of a map in Matplotlib, which is imported only to draw one."""

from typing import TYPE_CHECKING, Any

from voxlens.display._scale import Scale

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colorbar import Colorbar
    from matplotlib.colors import Normalize

# Matplotlib's names for the ends of a bar, by whether values lie below it and above it.
_POINTED_ENDS = {
    (False, False): "neither",
    (True, False): "min",
    (False, True): "max",
    (True, True): "both",
}


def mark_coordinates(ax: "Axes") -> None:
    """Write coordinates out in full, at few enough ticks that they do not run together."""
    ax.ticklabel_format(useOffset=False, style="plain")
    ax.locator_params(nbins=4)
    if (tallness := _tallness(ax)) > 2:
        ax.locator_params(axis="x", nbins=1, min_n_ticks=1)
    elif tallness < 0.1:
        ax.locator_params(axis="y", nbins=1, min_n_ticks=1)


def norm_of(scale: Scale) -> "Normalize":
    from matplotlib.colors import Normalize, TwoSlopeNorm

    if scale.center is None:
        return Normalize(scale.low, scale.high)
    return TwoSlopeNorm(scale.center, scale.low, scale.high)


def draw_bar(
    ax: "Axes", norm: "Normalize", colormap: Any, clipped: tuple[bool, bool]
) -> "Colorbar":
    """Draw a colour scale beside a map, whose limits and aspect must have been set."""
    from matplotlib.cm import ScalarMappable

    # In shares of the map's sides. A strip would otherwise get a bar too small to read.
    tallness = _tallness(ax)
    width, height = 0.03 * max(tallness, 1), max(0.25 / tallness, 1)
    bar = ax.figure.colorbar(
        ScalarMappable(norm, colormap),
        cax=ax.inset_axes((1 + width, (1 - height) / 2, width, height)),
        extend=_POINTED_ENDS[clipped],
    )
    bar.formatter.set_useOffset(False)  # type: ignore[attr-defined]
    bar.formatter.set_powerlimits((-4, 12))  # type: ignore[attr-defined]
    return bar


def _tallness(ax: "Axes") -> float:
    return ax.get_data_ratio() * float(ax.get_aspect())
