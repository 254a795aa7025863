"""What every picture shares, on plain arrays. Nothing here needs Matplotlib to be imported."""

# ruff: noqa: F401
from voxlens.display._axes import draw_bar, mark_coordinates, norm_of
from voxlens.display._card import card, shortened
from voxlens.display._colors import NO_VALUE, hex_of, painted, photo_colors, rgb_of
from voxlens.display._sampling import sample_rows
from voxlens.display._scale import Scale, ScaleRequest
from voxlens.display._thumbnail import MOST_DRAWN, Thumbnail, thumbnail
from voxlens.display._views import VIEWS, View, fullest_view, nearest_in_pixels
