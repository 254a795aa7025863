"""Using a widget as a person does, without a browser."""

import html
import re

import ipywidgets
import numpy as np

import voxlens as vx


def parts(widget):
    yield widget
    for child in getattr(widget, "children", ()):
        yield from parts(child)


def control(widget, label):
    return next(p for p in parts(widget) if getattr(p, "description", "").startswith(label))


def enter(widget, label, value):
    """Sends what the browser would."""
    target = control(widget, label)
    if isinstance(target, ipywidgets.Dropdown):
        target.set_state({"index": target._options_labels.index(value)})
    else:
        target.set_state({"value": str(value) if isinstance(target, ipywidgets.Text) else value})


def markup(widget, kind):
    if kind == "legend":
        return " ".join(drawn(widget, name).legend for name in view_of(widget).layers)
    return " ".join(p.value for p in parts(widget) if f"vx-{kind}" in p._dom_classes)


def words(widget, kind="answer"):
    return html.unescape(re.sub("<[^>]*>", "", markup(widget, kind))).strip()


def pictures(widget):
    return [part.value for part in parts(widget) if "vx-chart" in part._dom_classes]


def part_of(widget, kind):
    return next(part for part in parts(widget) if type(part).__name__ == kind)


def upload(dashboard, path):
    piece = {"kind": "piece", "name": path.name, "first": True, "last": True}
    part_of(dashboard, "Transfer")._handle_custom_msg(piece, [path.read_bytes()])


def click_download(dashboard, folder):
    """The files that the browser is given."""
    offered = []

    def save(name, content):
        offered.append(folder / name)
        offered[-1].write_bytes(content)

    part_of(dashboard, "Transfer").offer = save
    control(dashboard, "Download").click()
    return offered


def downloaded(dashboard, what, suffix, folder):
    enter(dashboard, "What to download", what)
    enter(dashboard, "Format", suffix)
    offered = click_download(dashboard, folder)
    assert not words(dashboard, "message")
    return vx.read(*offered)


def view_of(widget):
    return getattr(widget, "view", widget)


def canvas(widget):
    return view_of(widget)._canvas


def drawn(widget, name=None):
    """What the browser has of a layer, by default the first, once it is up to date."""
    stage = view_of(widget)._stage
    stage.draw_what_waits()
    return stage.layers[name or next(iter(stage.layers))].drawn


def drawn_rows(widget, name=None):
    return np.frombuffer(drawn(widget, name).rows, np.uint32).astype(int)


def drawn_places(widget, name=None):
    layer = drawn(widget, name)
    return layer.origin + layer.size * np.frombuffer(layer.positions, "f4").reshape(-1, 3).astype(
        float
    )


def drawn_colors(widget, name=None):
    return np.frombuffer(drawn(widget, name).colors, np.uint8).reshape(-1, 3)


def spot(widget, number, name=None):
    """What the browser reports of a click on a layer's n-th drawn point."""
    row, place = drawn_rows(widget, name)[number], drawn_places(widget, name)[number]
    return {"serial": drawn(widget, name).serial, "row": int(row), "place": place.tolist()}


def tell(widget, kind, **content):
    canvas(widget)._handle_custom_msg({"kind": kind, **content}, [])


def click_point(widget, number):
    """Clicks the n-th drawn point, and returns its row in the cloud."""
    clicked = spot(widget, number)
    tell(widget, "click", **clicked)
    return clicked["row"]


def in_picture(widget, places):
    """x and y, which are 1 at the top edge; and the depth."""
    eye, target, up = np.reshape(canvas(widget).camera, (3, 3))
    ahead = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(ahead, up) / np.linalg.norm(np.cross(ahead, up))
    with np.errstate(invalid="ignore"):
        x, y, depth = ((places - eye) @ np.c_[right, np.cross(right, ahead), ahead]).T
        rise = abs(ahead @ up)
        if rise < 1e-5 or rise > np.cos(3e-4):  # a plan or an elevation has no perspective
            depth = 0 * depth + np.linalg.norm(target - eye)
        return *(np.array([x, y]) / (depth * np.tan(np.pi / 12))), depth


def draw_lasso(widget, corners, mode="new"):
    viewpoint = [canvas(widget).camera, 1, canvas(widget).slab]
    tell(widget, "lasso", corners=np.asarray(corners).tolist(), mode=mode, viewpoint=viewpoint)
