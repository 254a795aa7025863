"""Using a widget as a person does, without a browser."""

import html
import re

import ipywidgets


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
        target.set_state({"value": value})


def markup(widget, kind):
    return " ".join(p.value for p in parts(widget) if f"vx-{kind}" in p._dom_classes)


def words(widget, kind="answer"):
    return html.unescape(re.sub("<[^>]*>", "", markup(widget, kind))).strip()


def pictures(widget):
    return [bytes(part.value) for part in parts(widget) if isinstance(part, ipywidgets.Image)]


def click_point(widget, drawn):
    """Clicks the scene's n-th drawn point, and returns its row in the cloud."""
    widget._scene._cloud._handle_custom_msg({"msg_type": "click_callback", "index": drawn}, [])
    return widget._scene.rows[drawn]
