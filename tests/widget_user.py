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


def drawn_positions(widget):
    return np.frombuffer(widget._scene.viewer.positions, np.float32).reshape(-1, 3)


def click_point(widget, drawn):
    """Clicks the scene's n-th drawn point, and returns its row in the cloud."""
    row, click = widget._scene.rows[drawn], {"position": drawn_positions(widget)[drawn].tolist()}
    widget._scene.viewer._handle_custom_msg(click, [])
    return row
