"""Reading the HTML by which a result shows itself."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
from PIL import Image


class Card(HTMLParser):
    """`rows` has each table row's cells by its heading, and `drawn` masks the picture's points."""

    def __init__(self, thing):
        super().__init__()
        self.html, self.text, self.tags, self._rows = thing._repr_html_(), "", set(), []
        self.alt = self.rgb = self.drawn = None
        self.feed(self.html)
        self.rows = {name: cells for name, *cells in self._rows}

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "tr":
            self._rows.append([])
        elif tag in ("th", "td"):
            self._rows[-1].append("")
        elif tag == "br":
            self.handle_data("\n")
        elif tag == "img":
            given = dict(attributes)
            image = Image.open(io.BytesIO(base64.b64decode(given["src"].split(",")[1])))
            assert image.size == (int(given["width"]), int(given["height"]))
            rgb, self.alt = np.array(image.convert("RGB")), given["alt"]
            rows, columns = np.nonzero(np.array(image))
            box = slice(rows.min(), rows.max() + 1), slice(columns.min(), columns.max() + 1)
            self.rgb, self.drawn = rgb[box], np.array(image)[box] > 0

    def handle_data(self, data):
        self.text += data
        if self._rows:
            self._rows[-1][-1] += data

    def fact(self, name):
        return self.rows[name][0]
