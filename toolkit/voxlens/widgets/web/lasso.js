// The lasso. The browser has only some of the points, so the kernel finds those that it holds.
const CLOSING_PIXELS = 8; // a click this near to the first or last corner closes the outline

class LassoTool {
  name = "Lasso";
  title = "Select points (L)";
  hint = "Drag around points, or set corners by click or Space, and press Enter. Shift adds, Alt removes, Esc clears.";
  corners = [];

  constructor(picture) {
    this.picture = picture;
  }

  grab(start) {
    let isBegun = false;
    const move = (now) => {
      if (!isBegun) [isBegun, this.corners] = [true, [start]];
      if (Math.hypot(...add(now, this.corners.at(-1), -1)) >= 3) this.corners.push(now);
      this.picture.redraw("overlay");
    };
    return { move, end: (event) => this.close(event) };
  }

  click(place, event) {
    const isNear = (corner) => Math.hypot(...add(place, corner, -1)) < CLOSING_PIXELS;
    if (this.corners.length > 2 && [this.corners[0], this.corners.at(-1)].some(isNear)) this.close(event);
    else this.corners.push(place);
  }

  // Enter sets corners too, until there are enough to close the outline.
  confirm(cursor, event) {
    this.corners.length > 2 ? this.close(event) : this.corners.push(cursor);
  }

  close({ shiftKey, altKey }) {
    const { el, camera, model } = this.picture;
    const height = el.clientHeight / 2;
    const corners = this.corners.map((corner) => scaled(corner, 1 / height));
    const mode = altKey ? "remove" : shiftKey ? "add" : "new";
    this.picture.ask({ kind: "lasso", corners, mode, viewpoint: [camera.state, 1, model.get("slab")] });
    this.sent = { corners: this.corners, camera: camera.state };
    this.putDown();
  }

  putDown() {
    this.corners = [];
  }

  answered() {
    this.sent = null;
  }

  clear() {
    if (this.corners.length) return this.putDown();
    this.close({});
  }

  *draw(sketch) {
    const isWaiting = !this.corners.length && this.sent && same(this.sent.camera, sketch.camera.state);
    const points = (isWaiting ? this.sent.corners : this.corners).map((corner) => sketch.screen(corner));
    if (points.length) yield shape("polygon", { points, class: "vx-lasso" });
    if (points.length) yield shape("circle", { cx: points[0][0], cy: points[0][1], r: 4, class: "vx-end" });
  }
}
