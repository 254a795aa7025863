// The ruler. The browser finds its ends, and the kernel measures between their exact coordinates.
class RulerTool {
  name = "Ruler";
  title = "Measure between two points (R)";
  hint = "Click two points, or move the cross with the arrows and press Enter. Esc clears.";
  ends = []; // those that the kernel has not confirmed

  constructor(picture) {
    this.picture = picture;
  }

  click(place) {
    const spot = this.picture.pick(place);
    if (!spot) return;
    this.ends = this.ends.length === 1 ? [...this.ends, spot] : [spot];
    if (this.ends.length === 2) this.picture.model.send({ kind: "ruler", ends: this.ends });
  }

  confirm(cursor) {
    this.click(cursor);
  }

  // A first end stays when the tool is put down, since the camera may have to turn for the second.
  putDown() {}

  answered() {
    if (this.ends.length === 2) this.ends = [];
  }

  clear() {
    this.ends = [];
    this.picture.model.send({ kind: "ruler", ends: [] });
  }

  *draw(sketch) {
    const measured = this.picture.model.get("ruler");
    const asked = this.ends.map((spot) => spot.place);
    const near = (place, end) => Math.hypot(...add(place, measured.ends[end], -1)) < 1e-5 * sketch.camera.size;
    if (measured.ends && asked.every(near)) this.answered(); // the same again, so no answer will come
    const { ends = [], label } = this.ends.length ? { ends: asked } : measured;
    yield* sketch.haloed(sketch.path(ends), { class: "vx-ruler" });
    for (const place of ends) yield* sketch.dot(place, 4, { class: "vx-end" });
    const middle = label && sketch.at(scaled(add(...ends), 0.5));
    if (middle) yield shape("text", { x: middle[0], y: middle[1] - 9 }, label);
  }
}
