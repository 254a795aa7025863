// The picture: when to draw it, and when to ask the kernel for other points.
const REST_MS = 120; // the camera is at rest after this long
const ANSWER_MS = 1000; // all is drawn after this long, though the kernel has not answered
const PICK_PIXELS = 14;
const HELP = "3-D view. Arrow keys turn, with Shift they move; + and - zoom; Enter picks the middle. "
  + "S is the section, R the ruler and L the lasso.";

const same = (a, b) => `${a}` === `${b}`;

class Picture {
  svg = shape("svg", {});
  el = element("div", { className: "vx-picture", tabIndex: 0, role: "application", ariaLabel: HELP }, this.svg);
  camera = new Camera();
  answer = {}; // the kernel's last
  layers = []; // the state of each, as of that answer
  stale = new Set();
  isOnScreen = false;
  unanswered = 0;

  // `overlay` yields the shapes that the tools draw.
  constructor(model, overlay) {
    Object.assign(this, { model, overlay });
    this.camera.state = model.get("camera");
    this.observers = [
      new ResizeObserver(() => this.moved(0)),
      new IntersectionObserver((seen) => (this.isOnScreen = seen.at(-1).isIntersecting) && this.redraw("points")),
    ];
    for (const observer of this.observers) observer.observe(this.el);
    this.el.onpointerenter = () => this.painter?.gl.isContextLost() && this.redraw("points");
  }

  get slab() {
    return slabOf(this.model.get("slab"));
  }

  setSlab(slab) {
    this.model.set("slab", slab ? [...slab.point, ...slab.normal, slab.thickness] : []);
    this.model.save_changes();
  }

  // Only a camera at rest goes to the kernel, which answers with the points that it sees.
  moved(rest = REST_MS) {
    clearTimeout(this.moving);
    this.moving = setTimeout(() => {
      const { model, el } = this;
      this.moving = 0;
      model.set("camera", this.camera.state);
      const aspect = el.clientWidth / el.clientHeight;
      if (aspect && Math.abs(aspect / model.get("aspect") - 1) > 0.002) model.set("aspect", aspect);
      model.save_changes();
      this.asked();
    }, rest);
    this.redraw("points");
  }

  // The viewpoint has changed. Drawing all of the old points would only hold up the new ones.
  asked() {
    clearTimeout(this.patience);
    this.hasWaited = false;
    this.patience = setTimeout(() => ((this.hasWaited = true), this.isWhole || this.redraw("points")), ANSWER_MS);
    if (!this.isWhole && !this.isWaiting) this.redraw("points");
    this.redraw("overlay");
  }

  get isWaiting() {
    const now = ["camera", "aspect", "slab"].map((name) => this.model.get(name));
    return Boolean(this.answer.viewpoint) && !same(this.answer.viewpoint, now);
  }

  redraw(part) {
    this.stale.add(part);
    this.el.ariaBusy = "true";
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  // A browser takes back the oldest of its few WebGL contexts. So a view gets one only when it
  // is on the screen, and another if it has lost that.
  makePainter() {
    const canvas = element("canvas");
    const gl = canvas.getContext("webgl2", { antialias: false, depth: false });
    this.el.replaceChildren(gl ? canvas : "The 3-D view needs WebGL 2, which this browser does not offer.", this.svg);
    this.painter = gl && new Painter(gl);
  }

  draw() {
    const { el, camera, model } = this;
    const [width, height, pixel] = [el.clientWidth, el.clientHeight, devicePixelRatio];
    this.frame = 0;
    if (!width || !height || !this.isOnScreen) return;
    if (!this.painter || this.painter.gl.isContextLost()) this.makePainter(), this.stale.add("points");
    if (!this.painter) return;
    const [box, layers, { slab }] = [model.get("box"), this.layers.filter((layer) => layer.visible), this];
    camera.focal = height / 2 / model.get("slope");
    camera.size = Math.hypot(...add(box.slice(3), box, -1)) || 1;
    if (this.stale.has("points")) {
      const { left, right, top, bottom } = this.deviceBox(el.getBoundingClientRect());
      const rough = Boolean(this.moving) || (this.isWaiting && !this.hasWaited);
      this.painter.resize(right - left, bottom - top);
      this.isWhole = this.painter.draw(layers, camera, { slab, shading: model.get("shading"), rough, pixel });
      el.dataset.points = layers.reduce((sum, layer) => sum + layer.dots, 0);
    }
    el.ariaBusy = `${Boolean(this.moving) || !this.isWhole || this.isWaiting || this.answer.draft === true}`;
    const sketch = new Sketch(camera, width, height);
    const paths = layers.filter((layer) => layer.poses.byteLength).flatMap((layer) => [...drawPoses(sketch, layer, slab)]);
    this.svg.replaceChildren(...paths, ...drawMarks(sketch, model.get("marks")), ...this.overlay(sketch), ...drawAxes(sketch));
    this.stale.clear();
  }

  // A browser rounds each edge of the canvas to a pixel of the device.
  deviceBox(box) {
    const edges = ["left", "right", "top", "bottom"];
    return Object.fromEntries(edges.map((edge) => [edge, Math.round(box[edge] * devicePixelRatio)]));
  }

  // Returns the middle of the pixel under a pointer, as a place on the camera's screen.
  placeOf({ clientX, clientY }, box) {
    const { left, right, top, bottom } = this.deviceBox(box);
    const [x, y] = [clientX, clientY].map((at) => Math.floor(at * devicePixelRatio) + 0.5);
    return scaled([x - (left + right) / 2, (top + bottom) / 2 - y], 1 / devicePixelRatio);
  }

  pick([x, y], reach = PICK_PIXELS) {
    if (!this.painter) return null;
    const [{ width, height }, pixel] = [this.painter.gl.canvas, devicePixelRatio];
    return this.painter.pick(Math.floor(width / 2 + x * pixel), Math.floor(height / 2 + y * pixel), Math.ceil(reach * pixel));
  }

  // Returns an even sample of the vertices that fall within the picture, in the section or not.
  somePlacesInSight() {
    const sketch = new Sketch(this.camera, this.el.clientWidth, this.el.clientHeight);
    const layers = this.layers.filter((layer) => layer.visible);
    const step = Math.ceil(layers.reduce((sum, layer) => sum + layer.positions.byteLength / 12, 0) / 2000);
    const places = layers.flatMap((layer) =>
      Array.from({ length: Math.ceil(layer.positions.byteLength / 12 / step) }, (_, i) => placeOfVertex(layer, i * step)));
    return places.filter((place) => sketch.shows(sketch.at(place)));
  }

  // The kernel says when it has done each, which is late while a cell runs.
  ask(message) {
    this.unanswered++;
    this.model.send(message);
  }

  focusOn(place) {
    const spot = this.pick(place);
    if (spot && this.camera.project(spot.place)) this.camera.focus(spot.place);
  }

  remove() {
    for (const observer of this.observers) observer.disconnect();
    clearTimeout(this.moving), clearTimeout(this.patience), cancelAnimationFrame(this.frame);
    this.painter?.gl.getExtension("WEBGL_lose_context")?.loseContext();
  }
}
