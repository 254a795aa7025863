"""A Matplotlib chart in a page."""

import base64
import io
from collections.abc import Callable
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from voxlens.widgets._html import Html, styled

_IMAGE = Markup('<img alt="{}" width="{}" height="{}" src="data:image/png;base64,{}">')
# The margins are fixed, because fitting them would draw everything twice. Sizes are in inches.
_LEFT, _RIGHT, _BOTTOM, _TOP = 0.68, 0.12, 0.46, 0.3
_WIDE = 5


class Chart(Html):
    """Shows a figure as a picture. The figure is reused for each drawing, and is not pyplot's."""

    def __init__(self, width: float = 3.6, height: float = 2.55) -> None:
        super().__init__()
        self._figure = Figure((width, height), dpi=130, facecolor="white")
        self._canvas = FigureCanvasAgg(self._figure)
        self._box = (
            _LEFT / width,
            _BOTTOM / height,
            1 - (_LEFT + _RIGHT) / width,
            1 - (_BOTTOM + _TOP) / height,
        )
        styled(self, "chart")
        if width > _WIDE:
            styled(self, "wide")

    def draw(self, chart: Callable[..., Axes], *data: Any, **options: Any) -> None:
        """Show what `chart(*data, ax=..., **options)` draws."""
        for old in self._figure.axes:
            old.remove()
        ax = chart(*data, ax=self._figure.add_axes(self._box), **options)
        picture = io.BytesIO()
        self._canvas.print_png(picture, pil_kwargs={"compress_level": 1})
        encoded = base64.b64encode(picture.getvalue()).decode()
        self.value = _IMAGE.format(_alt_text(ax), *self._canvas.get_width_height(), encoded)


def _alt_text(ax: Axes) -> str:
    text = f"Chart. {ax.get_title('left')}: {ax.get_ylabel()} against {ax.get_xlabel()}."
    if legend := ax.get_legend():
        text += f" It shows: {'; '.join(entry.get_text() for entry in legend.get_texts())}."
    return text
