// The ruler. The browser finds its ends, and the kernel measures between their exact coordinates.
class RulerTool {
  name = "Ruler";
  title = "Measure between two points (R)";
  ends = []; // those that the kernel has not measured

  constructor(picture) {
    this.picture = picture;
  }

  get hint() {
    if (this.hasMissed) return "No point is there. Go closer to one.";
    if (this.ends.length === 1) return "Now the second point. Esc clears.";
    return "Click two points, or move the cross with the arrows and press Enter. Esc clears.";
  }

  click(place) {
    const spot = this.picture.pick(place);
    this.hasMissed = !spot;
    if (!spot) return;
    this.ends = this.ends.length === 1 ? [...this.ends, spot] : [spot];
    if (this.ends.length === 2) this.picture.ask({ kind: "ruler", ends: this.ends });
  }

  confirm(cursor) {
    this.click(cursor);
  }

  // A first end stays, since the camera may have to be turned by keys for the second.
  putDown() {
    this.hasMissed = false;
  }

  answered() {
    if (this.ends.length === 2) this.ends = [];
  }

  clear() {
    [this.ends, this.hasMissed] = [[], false];
    this.picture.ask({ kind: "ruler", ends: [] });
  }

  *draw(sketch) {
    const { ends = [], label } = this.ends.length ? { ends: this.ends.map((spot) => spot.place) } : this.picture.model.get("ruler");
    yield* sketch.haloed(sketch.path(ends), { class: "vx-ruler" });
    for (const place of ends) yield* sketch.dot(place, 4, { class: "vx-end" });
    const [a, b] = ends.map((place) => sketch.at(place));
    if (!label || !a || !b) return;
    const isShort = Math.hypot(...add(a, b, -1)) < 120; // so that the label would cover an end
    const y = isShort ? Math.min(a[1], b[1]) : (a[1] + b[1]) / 2;
    yield shape("text", { x: (a[0] + b[0]) / 2, y: y - 10 }, label);
  }
}
