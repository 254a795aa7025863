"""A view's layers, and keeping its canvas supplied with the points that the camera sees."""

import itertools
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from voxlens.inspection import Viewpoint, spend
from voxlens.widgets._canvas import Canvas, DrawnLayer
from voxlens.widgets._html import encodable, styled
from voxlens.widgets._layers import Layer, Space
from voxlens.widgets._selection import Stroke, selection_of
from voxlens.widgets._staged import Staged, layer_color, share_scales

MOST_DRAWN = 400_000  # points, of all layers together
MOST_LAYERS = 256
# Updates in a loop are sent no faster than a browser draws them, or they would pile up there.
_LEAST_PAUSE, _BYTES_PER_SECOND = 0.05, 8e6
_BACKDROP_SHARE = 8  # an eighth of the budget is added for points out of view
# While a section moves it gets an eighth of the budget, so that the picture keeps up with it.
_DRAFT_SHARE, _DRAFT_SECONDS = 8, 0.2
_MESH_MARGIN = 1.25  # a mesh is exact a little beyond the picture's sides


class Stage:
    """Holds the layers. `say` is given a sentence on how much of them is drawn.

    JupyterLab may deliver the browser's messages in another thread while a cell is still updating
    the view, so every change holds `lock`.
    """

    def __init__(self, say: Callable[[str], None], reporting: Callable[[], Any]) -> None:
        self.canvas = styled(Canvas(), "canvas")
        self.lock = self.canvas.lock
        self.layers: dict[str, Staged] = {}
        self.space = Space()
        self._say, self._reporting = say, reporting
        self.strokes: list[Stroke] = []
        self._serials, self._answers = itertools.count(1), itertools.count(1)
        self._free_colors = map(layer_color, itertools.count())
        self._next_draw = 0.0
        self._timer: threading.Timer | None = None
        self.canvas.observe(self._on_view_changed, ["camera", "aspect", "slab"])

    @property
    def shown(self) -> list[Staged]:
        """The layers that are switched on and have something to draw."""
        return [each for each in self.layers.values() if each.drawn.visible and each.layer.count]

    def put(self, layers: dict[str, Layer]) -> None:
        """Replace or add layers, whole or not at all. They are not drawn yet."""
        with self.lock:
            every = {name: staged.layer for name, staged in self.layers.items()} | layers
            if len(every) > MOST_LAYERS:
                raise ValueError(
                    f"that makes {len(every):,} layers; a view has at most {MOST_LAYERS}. Join "
                    "them, and colour them by number: show((points, labels))"
                )
            space = self.space.for_layers(every)
            changed = layers if np.array_equal(space.lengths, self.space.lengths) else every
            staged = {name: self._staged(name, layer, space) for name, layer in changed.items()}
            self.layers, self.space = self.layers | staged, space
            self._give_colors()

    def _staged(self, name: str, layer: Layer, space: Space) -> Staged:
        before, choice = self.layers.get(name), next(iter(layer.paints))
        if before and next(iter(before.layer.paints)) == choice and before.choice in layer.paints:
            choice = before.choice  # the user's, from the legend
        drawn = before.drawn if before else self._new_drawn(name, layer.starts_on)
        staged = Staged(layer, space.lengths_of(layer), choice, drawn, next(self._serials))
        staged.selected = selection_of(name, staged, self.strokes)
        return staged

    def _new_drawn(self, name: str, visible: bool) -> DrawnLayer:
        drawn = DrawnLayer(name=encodable(name), visible=visible)
        drawn.observe(lambda _: self.draw(), "visible")
        drawn.observe(partial(self._on_choice, name), "choice")
        return drawn

    def _give_colors(self) -> None:
        """A layer gets its colour when it first needs one, and keeps it."""
        for each in self.layers.values():
            if each.layer.color:
                each.drawn.color = each.layer.color
            elif each.colors.rgb is None and not each.drawn.color:
                each.drawn.color = next(self._free_colors)
        share_scales(self.layers.values())

    def remove(self, name: str) -> None:
        with self.lock:
            gone = self.layers[name]
            self.layers = {other: each for other, each in self.layers.items() if each is not gone}
            self._give_colors()
            self.draw()
            gone.drawn.close()

    def clear(self) -> None:
        """Remove every layer, and the lasso."""
        with self.lock:
            self._cancel_timer()
            for each in self.layers.values():
                each.drawn.close()
            self.layers, self.space, self.strokes = {}, Space(), []

    def repaint(self, name: str, choice: str | None = None) -> None:
        with self.lock:
            staged = self.layers[name]
            staged.paint(choice or staged.choice)
            self._give_colors()
            self.draw()

    def _on_choice(self, name: str, change: Any) -> None:
        with self.lock:
            staged = self.layers[name]
            choices = list(staged.layer.paints)
            if change.new < len(choices) and choices[change.new] != staged.choice:
                with self._reporting():
                    self.repaint(name, choices[change.new])

    def select(self, stroke: Stroke) -> None:
        """Apply a lasso. The strokes are kept, to select in a layer that is replaced."""
        with self.lock:
            masks = {name: selection_of(name, each, [stroke]) for name, each in self.layers.items()}
            for name, mask in masks.items():
                self.layers[name].selected = mask
            earlier = [] if stroke.mode == "new" else self.strokes
            self.strokes = [*earlier, stroke] if stroke.corners else earlier

    # Drawing

    def draw_soon(self) -> None:
        """Draw now or, if the browser has just been sent much, when it should be ready for more."""
        with self.lock:
            wait = self._next_draw - time.monotonic()
            if wait <= 0:
                self.draw()
            elif not self._timer:
                self._draw_after(wait)

    def draw_what_waits(self) -> None:
        """Draw at once, if that has been put off."""
        with self.lock:
            if self._timer:
                self.draw()

    def _on_view_changed(self, change: Any) -> None:
        with self.lock:
            viewpoint = self.canvas.answer.get("viewpoint")
            if viewpoint and viewpoint != list(self._viewpoint):
                self.draw(may_draft=change.name == "slab")

    @property
    def _viewpoint(self) -> Viewpoint:
        return Viewpoint(self.canvas.camera, self.canvas.aspect, self.canvas.slab)

    def draw(self, *, may_draft: bool = False) -> None:
        """Send the canvas what its camera sees. A draft has fewer points, and the rest follow."""
        with self.lock:
            self._cancel_timer()
            if self.canvas.comm is None:
                return
            viewpoint, layers = self._viewpoint, list(self.layers.values())
            most = MOST_DRAWN // _DRAFT_SHARE if may_draft else MOST_DRAWN
            parts = [self._draw_points(viewpoint, most)]
            parts += [_draw_mesh(each, viewpoint) for each in layers if each.layer.faces]
            parts += [_Sent(each.draw_poses()) for each in layers if each.layer.poses is not None]
            is_draft = may_draft and parts[0].is_thinned
            with self.canvas.hold_sync():
                self.canvas.layers = [each.drawn.model_id for each in layers]
                if boxes := [each.box for each in self.shown]:
                    corners = np.vstack(boxes)
                    self.canvas.box = np.r_[corners.min(axis=0), corners.max(axis=0)].tolist()
                self.canvas.answer = {
                    "number": next(self._answers),
                    "viewpoint": list(viewpoint) if any(p.is_partial for p in parts) else None,
                    "draft": is_draft,
                }
            if is_draft:
                self._draw_after(_DRAFT_SECONDS)
            else:
                self._say(" ".join(part.said for part in parts if part.said))
            pause = _LEAST_PAUSE + sum(part.nbytes for part in parts) / _BYTES_PER_SECOND
            self._next_draw = time.monotonic() + pause

    def _draw_points(self, viewpoint: Viewpoint, most: int) -> "_Sent":
        clouds = [each for each in self.layers.values() if each.layer.is_points]
        shown = [each for each in clouds if each.drawn.visible]
        sent = sum(each.draw_hidden() for each in clouds if not each.drawn.visible)
        if sum(each.layer.count for each in shown) <= MOST_DRAWN:
            return _Sent(sent + sum(each.draw_points() for each in shown))
        priorities = [viewpoint.priorities(each.layer.points, each.lengths) for each in shown]
        sights = spend(priorities, most, most // _BACKDROP_SHARE)
        for each, sight in zip(shown, sights, strict=True):
            sent += each.draw_points(sight.rows, sight.reach * viewpoint.distance)
        drawn, in_view = sum(s.drawn for s in sights), sum(s.in_view for s in sights)
        said = f"All {in_view:,} points in view are drawn."
        if not in_view:
            said = "No point is in view."
        elif drawn < in_view:
            said = f"{drawn:,} of the {in_view:,} points in view are drawn: zoom in for the rest."
        return _Sent(sent, is_partial=True, is_thinned=drawn < in_view, said=said)

    def _draw_after(self, seconds: float) -> None:
        self._timer = threading.Timer(seconds, self.draw)
        self._timer.daemon = True
        self._timer.start()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None


class _Sent(NamedTuple):
    """`is_partial`: another viewpoint would bring more. `is_thinned`: of the points in view."""

    nbytes: int
    is_partial: bool = False
    is_thinned: bool = False
    said: str = ""


def _draw_mesh(mesh: Staged, viewpoint: Viewpoint) -> _Sent:
    faces = mesh.layer.faces
    assert faces
    if faces.coarse is faces.exact or not mesh.drawn.visible:
        return _Sent(mesh.draw_faces(faces.coarse))
    # A thin slab may pass between the vertices of a face, so it is left to the browser.
    wider = Viewpoint(viewpoint.camera, viewpoint.aspect * _MESH_MARGIN)
    chosen, is_exact = faces.for_view(wider.priorities(mesh.layer.points, mesh.lengths) < np.inf)
    said = "" if is_exact else f"The faces of {mesh.drawn.name} are merged: zoom in for all."
    return _Sent(mesh.draw_faces(chosen), is_partial=True, said=said)
