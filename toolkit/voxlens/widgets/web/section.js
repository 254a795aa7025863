// The section: a slab, outside which nothing is drawn. It is { point, normal, thickness }.
const STEPS = 200; // of each slider
const THINNEST = 1e-3; // of the slider, as a share of the box's depth
const HANDLE_PIXELS = 11;
const AXES = { x: [1, 0, 0], y: [0, 1, 0], z: [0, 0, 1] };

const offsetFrom = ({ point, normal }, place) => dot(add(place, point, -1), normal);

function slabOf(numbers) {
  return numbers.length ? { point: numbers.slice(0, 3), normal: numbers.slice(3, 6), thickness: numbers[6] } : null;
}

class SectionTool {
  constructor(picture) {
    this.picture = picture;
    this.button = button("Section", "Draw only a slab (S)", () => (this.toggle(), picture.el.focus()));
    const options = [["view", "facing me"], ...Object.keys(AXES).map((axis) => [axis, `across ${axis}`]), ["roof", "ceiling off"]];
    this.kind = element("select", { onchange: () => this.begin(this.kind.value) });
    this.kind.append(...options.map(([value, text]) => new Option(text, value)), (this.slanted = new Option("slanted", "")));
    this.slanted.hidden = true;
    const slider = (act) => element("input", { type: "range", max: STEPS, oninput: ({ target }) => act(target.value / STEPS) });
    this.position = slider((share) => this.moveBy(this.span()[0] + share * this.depth()));
    this.thickness = slider((share) => this.set({ thickness: this.depth() * THINNEST ** (1 - share) }));
    const labelled = (text, control) => element("label", {}, text, Object.assign(control, { ariaLabel: text }));
    this.controls = element(
      "div", { className: "vx-section", role: "group", ariaLabel: "Section" },
      labelled("Cut", this.kind), labelled("Position", this.position), labelled("Thickness", this.thickness),
      button("Face on", "See the profile that it cuts (F)", () => this.faceOn()),
      button("Edge on", "Look along it (E)", () => this.edgeOn()),
    );
  }

  get slab() {
    return this.picture.slab;
  }

  get hint() {
    return "Drag the handle, or press Page Up and Page Down; with Shift they set the thickness.";
  }

  // Where the box of all layers begins and ends along a direction, counted from the slab's point.
  span(slab = this.slab) {
    const box = this.picture.model.get("box");
    const corner = (side) => slab.normal.map((part, axis) => box[axis + (side * part > 0 ? 3 : 0)]);
    return [-1, 1].map((side) => offsetFrom(slab, corner(side)));
  }

  depth(slab = this.slab) {
    const [low, high] = this.span(slab);
    return high - low || this.picture.camera.size;
  }

  toggle() {
    this.slab ? this.picture.setSlab(null) : this.begin(this.kind.value || "view");
  }

  // A new slab goes through the median of the points in sight, so it is never empty. It is at most
  // a twentieth as thick as the picture is high.
  begin(kind) {
    const { camera, model } = this.picture;
    const normal = AXES[kind] ?? (kind === "roof" ? camera.up : cross(camera.up, camera.axes[0]));
    const places = this.picture.somePlacesInSight().sort((a, b) => dot(add(a, b, -1), normal));
    const slab = { point: places[places.length >> 1] ?? camera.target, normal };
    const [[low], depth] = [this.span(slab), this.depth(slab)];
    const seen = 2 * model.get("slope") * camera.distance;
    this.begun = { kind, normal };
    if (kind === "roof") this.picture.setSlab({ point: add(slab.point, normal, low + 0.3 * depth), normal, thickness: 0.8 * depth });
    else this.picture.setSlab({ ...slab, thickness: Math.min(seen / 20, depth / 10) });
  }

  set(changes) {
    this.picture.setSlab({ ...this.slab, ...changes });
  }

  moveBy(length, from = this.slab.point) {
    this.set({ point: add(from, this.slab.normal, length) });
  }

  // Turns the camera about the place in the slab that is nearest to its target.
  lookFrom(backward) {
    const { camera } = this.picture;
    const step = scaled(this.slab.normal, -offsetFrom(this.slab, camera.target));
    [camera.eye, camera.target] = [add(camera.eye, step), add(camera.target, step)];
    camera.lookFrom(backward);
    this.picture.moved();
  }

  // A profile that would not fill the picture is brought nearer.
  faceOn() {
    const [{ point, normal, thickness }, { camera, el }] = [this.slab, this.picture];
    this.lookFrom(scaled(normal, dot(normal, camera.axes[2]) > 0 ? -1 : 1));
    const [right, above, ahead] = camera.axes;
    const [across, upward] = [right, above].map((side) => this.span({ point, normal: side }));
    const perPixel = Math.max((across[1] - across[0]) / el.clientWidth, (upward[1] - upward[0]) / el.clientHeight);
    const distance = 1.1 * camera.focal * perPixel + thickness / 2;
    if (distance >= camera.distance) return;
    camera.target = add(add(point, right, (across[0] + across[1]) / 2), above, (upward[0] + upward[1]) / 2);
    camera.eye = add(camera.target, ahead, -distance);
  }

  // An upright slab is then seen from above, and a level one from the side.
  edgeOn() {
    const [{ normal }, { up, axes }] = [this.slab, this.picture.camera];
    const towards = Math.abs(dot(normal, up)) < 0.7 ? up : cross(axes[0], up);
    this.lookFrom(unit(add(towards, normal, -dot(towards, normal))));
  }

  onKey({ key, shiftKey }) {
    const step = { PageUp: 1, PageDown: -1 }[key];
    if (!this.slab) return false;
    if (step && shiftKey) this.set({ thickness: this.slab.thickness * 1.25 ** step });
    else if (step) this.moveBy(step * Math.min(this.slab.thickness / 2, this.depth() / 40));
    else if (key.toLowerCase() === "f") this.faceOn();
    else if (key.toLowerCase() === "e") this.edgeOn();
    else return false;
    return true;
  }

  // Two directions in the slab, each with the span of the box along it.
  get sides() {
    const [{ point, normal }, { up }] = [this.slab, this.picture.camera];
    const level = unit(cross(normal, Math.abs(dot(up, normal)) < 0.99 ? up : [up[1], up[2], up[0]]));
    return [level, cross(normal, level)].map((along) => ({ along, span: this.span({ point, normal: along }) }));
  }

  // The handle is within the slab's outline, and as near to the top of the picture as that allows.
  get handle() {
    const { camera, model } = this.picture;
    const high = add(camera.target, camera.axes[1], 0.75 * model.get("slope") * camera.distance);
    const offset = add(high, this.slab.point, -1);
    const place = this.sides.reduce((sum, { along, span }) => add(sum, along, clamp(dot(offset, along), ...span)), this.slab.point);
    const seen = camera.project(place);
    if (!seen) return null;
    // How the handle moves on the screen. Where the slab faces the eye, up stands for away.
    const pixel = seen[2] / camera.focal;
    const slide = add(camera.project(add(place, this.slab.normal, pixel)), seen, -1).slice(0, 2);
    const away = [0, dot(this.slab.normal, camera.axes[2]) > 0 ? 1 : -1];
    return { at: seen.slice(0, 2), slide: Math.hypot(...slide) > 0.3 ? slide : away, pixel };
  }

  grab(start) {
    const handle = this.slab && this.handle;
    if (!handle || Math.hypot(...add(start, handle.at, -1)) > HANDLE_PIXELS + 4) return null;
    const [{ point }, [x, y]] = [this.slab, handle.slide];
    const along = ([right, up]) => (handle.pixel * (right * x + up * y)) / (x * x + y * y);
    return { move: (now) => this.moveBy(along(add(now, start, -1)), point) };
  }

  // Brings the controls into line with the slab, which Python may have set.
  follow() {
    const { slab } = this;
    this.button.ariaPressed = `${Boolean(slab)}`;
    this.controls.hidden = !slab;
    if (!slab) return;
    this.position.value = (STEPS * -this.span()[0]) / this.depth();
    this.thickness.value = STEPS * (1 - Math.log(slab.thickness / this.depth()) / Math.log(THINNEST));
    const isAlong = (direction) => Math.abs(dot(direction, slab.normal)) > 1 - 1e-12;
    if (this.begun && isAlong(this.begun.normal)) this.kind.value = this.begun.kind;
    else this.kind.value = Object.keys(AXES).find((axis) => isAlong(AXES[axis])) ?? "";
  }

  *draw(sketch) {
    const { slab } = this;
    if (!slab) return;
    const [u, v] = this.sides;
    const rim = (height) => [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]].map(([i, j]) =>
      add(add(add(slab.point, u.along, u.span[i]), v.along, v.span[j]), slab.normal, height));
    const [near, far] = [rim(-slab.thickness / 2), rim(slab.thickness / 2)];
    const edges = [near, far, ...near.slice(1).map((corner, i) => [corner, far[i + 1]])];
    yield shape("path", { d: edges.map((edge) => sketch.path(edge)).join(""), class: "vx-slab" });

    const { handle } = this;
    if (!handle) return;
    const [[x, y], angle] = [sketch.screen(handle.at), (-180 / Math.PI) * Math.atan2(handle.slide[1], handle.slide[0])];
    yield shape("circle", { cx: x, cy: y, r: HANDLE_PIXELS, class: "vx-handle" });
    const d = "M-7,0H7M-4,-3L-7,0L-4,3M4,-3L7,0L4,3";
    yield shape("path", { d, transform: `translate(${x},${y}) rotate(${angle})`, class: "vx-arrows" });
  }
}
