// Lines, dots and labels are drawn over the points, in SVG, so that nothing hides them.
const AXIS_COLORS = ["#d62728", "#2ca02c", "#1f5fd6"];
const POSE_PIXELS = 26; // the length of a pose's axes

// Makes shapes for one frame. Its `screen` places are SVG's: from the top left corner.
class Sketch {
  constructor(camera, width, height) {
    Object.assign(this, { camera, width, height, axes: camera.axes, isParallel: camera.isParallel, distance: camera.distance });
    this.nearest = 1e-3 * camera.distance;
  }

  screen([x, y]) {
    return [this.width / 2 + x, this.height / 2 - y];
  }

  depthOf(place) {
    return this.isParallel ? this.distance : dot(add(place, this.camera.eye, -1), this.axes[2]);
  }

  // Returns the place on the screen, or null for one behind the camera.
  at(place) {
    const [x, y] = this.axes.map((axis) => dot(axis, add(place, this.camera.eye, -1)));
    const depth = this.depthOf(place);
    return depth > 0 ? this.screen(scaled([x, y], this.camera.focal / depth)) : null;
  }

  shows(at) {
    return Boolean(at) && at[0] >= 0 && at[1] >= 0 && at[0] <= this.width && at[1] <= this.height;
  }

  // Returns an SVG path through some places, without what is behind the camera or outside `slab`.
  path(places, slab = null) {
    const limits = [(place) => this.depthOf(place) - this.nearest];
    if (slab) limits.push(...[1, -1].map((side) => (place) => slab.thickness / 2 + side * offsetFrom(slab, place)));
    let [d, last] = ["", ""];
    for (let i = 1; i < places.length; i++) {
      const ends = limits.reduce(clipped, [places[i - 1], places[i]]);
      if (!ends) continue;
      const [from, to] = ends.map((place) => `${this.at(place)}`);
      d += from === last ? `L${to}` : `M${from}L${to}`;
      last = to;
    }
    return d;
  }

  *haloed(d, attributes = {}) {
    yield* [shape("path", { d, class: "vx-halo" }), shape("path", { d, ...attributes })];
  }

  *dot(place, r, attributes) {
    const at = this.at(place);
    if (at) yield shape("circle", { cx: at[0], cy: at[1], r, ...attributes });
  }
}

// Returns the part of a segment where `limit` is 0 or more, or null.
function clipped(ends, limit) {
  if (!ends) return null;
  const [a, b] = ends.map(limit);
  if (a >= 0 === b >= 0) return a >= 0 ? ends : null;
  const cut = add(ends[0], add(ends[1], ends[0], -1), a / (a - b));
  return a >= 0 ? [ends[0], cut] : [cut, ends[1]];
}

function* drawMarks(sketch, { label, dots = [], lines = [], face = [], groups = [] }) {
  const corners = face.map((place) => sketch.at(place));
  if (corners.length && corners.every(Boolean)) yield shape("polygon", { points: corners });
  yield* sketch.haloed(lines.map((line) => sketch.path(line)).join(""));
  yield* drawGroups(sketch, groups);
  for (const [place, fill] of dots.toReversed()) yield* sketch.dot(place, dots.length > 20 ? 3.5 : 5, { fill });
  const all = [...dots.map(([place]) => sketch.at(place)), ...corners, ...groups.flatMap(({ ring }) => ring.map((place) => sketch.at(place)))];
  if (!all[0]) return;
  const [[x, y], top] = [all[0], Math.min(...all.filter(Boolean).map(([, y]) => y))];
  yield shape("text", { x, y: clamp(top, y - 100, y) - 14 }, label);
}

// Each group has its dots, its ring, and a line of the key in the top left corner.
function* drawGroups(sketch, groups) {
  for (const { color, dots } of groups) for (const place of dots) yield* sketch.dot(place, 4, { fill: color });
  for (const [line, { color, label, ring }] of groups.entries()) {
    // The second ring is dashed, so that the first shows where they are level.
    yield shape("path", { d: sketch.path(ring), stroke: color, "stroke-dasharray": line ? "7 4" : "none", class: "vx-path" });
    yield shape("circle", { cx: 14, cy: 15 + 18 * line, r: 5, fill: color });
    yield shape("text", { x: 24, y: 19 + 18 * line, class: "vx-group" }, label);
  }
}

// The last pose always has its frame, and each other one if there is room for it.
function* drawPoses(sketch, layer, slab) {
  const numbers = [...typed(Float64Array, layer.poses)];
  const column = (pose, which) => numbers.slice(12 * pose + 3 * which, 12 * pose + 3 * which + 3);
  const places = Array.from({ length: numbers.length / 12 }, (_, pose) => column(pose, 3));
  yield* sketch.haloed(sketch.path(places, slab), { stroke: layer.color, class: "vx-path" });
  const [framed, axes] = [[], ["", "", ""]];
  for (let pose = places.length - 1; pose >= 0; pose--) {
    const [place, at] = [places[pose], sketch.at(places[pose])];
    if (!sketch.shows(at) || (slab && Math.abs(offsetFrom(slab, place)) > slab.thickness / 2)) continue;
    if (framed.some(([x, y]) => Math.hypot(x - at[0], y - at[1]) < 2.2 * POSE_PIXELS)) continue;
    framed.push(at);
    const length = (POSE_PIXELS * sketch.depthOf(place)) / sketch.camera.focal;
    for (const axis of [0, 1, 2]) axes[axis] += sketch.path([place, add(place, unit(column(pose, axis)), length)]);
  }
  yield shape("path", { d: axes.join(""), class: "vx-halo" });
  for (const [axis, d] of axes.entries()) yield shape("path", { d, stroke: AXIS_COLORS[axis], class: "vx-axis" });
}

function* drawAxes({ axes: [right, above], width, height }) {
  for (const [axis, name] of [..."xyz"].entries()) {
    const tip = (length) => [width - 36 + length * right[axis], height - 36 - length * above[axis]];
    const [x, y] = tip(27);
    yield shape("path", { d: `M${tip(0)}L${tip(19)}`, stroke: AXIS_COLORS[axis], class: "vx-axis" });
    yield shape("text", { x, y: y + 4 }, name);
  }
}

// The keyboard's pointer.
function* drawCursor(sketch, cursor) {
  const [x, y] = sketch.screen(cursor);
  yield* sketch.haloed(`M${x - 11},${y}h8m6,0h8M${x},${y - 11}v8m0,6v8`, { class: "vx-cursor" });
}
