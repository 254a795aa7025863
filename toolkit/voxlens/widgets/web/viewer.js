// The browser's side of _viewer.py. It follows camera.js and painter.js in one module.
const REST_MS = 120;
const ANSWER_MS = 1000;
const HELP = "3-D view. Arrow keys turn, with Shift they move; + and - zoom; Enter picks the middle.";

function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

// The marks and the axes are drawn over the points, so that nothing hides them.
function* overlay(camera, { label, dots = [], lines = [], face = [] }, width, height) {
  const onScreen = (points) => {
    const seen = points.map((point) => camera.project(point));
    return seen.every(Boolean) ? seen.map(([x, y]) => [width / 2 + x, height / 2 - y]) : [];
  };
  yield shape("polygon", { points: onScreen(face) });
  const d = lines.map(onScreen).filter((line) => line.length).map((line) => `M${line.join("L")}`).join("");
  yield* [shape("path", { d, class: "vx-halo" }), shape("path", { d })];
  for (const [point, fill] of dots.toReversed())
    for (const [cx, cy] of onScreen([point])) yield shape("circle", { cx, cy, r: dots.length > 20 ? 3.5 : 5, fill });
  const top = Math.min(...onScreen([...dots.map(([point]) => point), ...face]).map(([, y]) => y));
  for (const [x, y] of onScreen(dots.slice(0, 1).map(([point]) => point)))
    yield shape("text", { x, y: clamp(top, y - 100, y) - 14 }, label);
  const [right, above] = camera.axes;
  for (const [axis, name] of [..."xyz"].entries()) {
    const tip = (length) => [width - 36 + length * right[axis], height - 36 - length * above[axis]];
    const [x, y] = tip(27);
    yield shape("path", { d: `M${tip(0)}L${tip(19)}` });
    yield shape("text", { x, y: y + 4 }, name);
  }
}

function listen(canvas, camera, { moved, pointAt, picked }) {
  // A press uses the canvas's position at its start, since an answer from the kernel may move the canvas.
  let box;
  const place = (event) => {
    if (!pointers.size) box = canvas.getBoundingClientRect();
    return [event.clientX - box.x - box.width / 2, box.y + box.height / 2 - event.clientY];
  };
  const focus = (x, y) => [pointAt(x, y)].filter(Boolean).forEach((point) => camera.focus(point));
  const pointers = new Map();
  let [travelled, lastWheel] = [0, -Infinity];
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    travelled = pointers.size ? Infinity : 0;
    pointers.set(event.pointerId, place(event));
  };
  canvas.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const [before, now] = [pointers.get(event.pointerId), place(event)];
    pointers.set(event.pointerId, now);
    const step = add(now, before, -1);
    if ((travelled += Math.hypot(...step)) < 4) return;
    const other = [...pointers.values()].find((pointer) => pointer !== now);
    const apart = (pointer) => Math.hypot(...add(pointer, other, -1)) + 1;
    if (other) camera.zoom(apart(before) / apart(now)), camera.pan(...scaled(step, 0.5));
    else if (event.shiftKey || event.buttons > 1) camera.pan(...step);
    else camera.turn(...step);
    moved();
  };
  canvas.onpointerup = (event) => {
    if (pointers.has(event.pointerId) && travelled < 4 && !event.button) picked(...place(event));
    pointers.delete(event.pointerId);
  };
  canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.oncontextmenu = (event) => (event.preventDefault(), event.stopPropagation());
  canvas.onwheel = (event) => {
    event.preventDefault();
    // Zoom towards the surface under the pointer, and not to some depth before or behind it.
    if (event.timeStamp - lastWheel > REST_MS) focus(...place(event));
    lastWheel = event.timeStamp;
    camera.zoom(2 ** (event.deltaY / (event.deltaMode ? 12 : 400)), ...place(event));
    moved();
  };
  canvas.onkeydown = (event) => {
    const arrow = { ArrowLeft: [-30, 0], ArrowRight: [30, 0], ArrowUp: [0, 30], ArrowDown: [0, -30] }[event.key];
    const factor = { "+": 0.7, "=": 0.7, "-": 1 / 0.7 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(arrow || factor || event.key === "Enter")) return;
    event.preventDefault();
    if (arrow) event.shiftKey ? camera.pan(...arrow) : camera.turn(...arrow);
    else if (factor) focus(0, 0), camera.zoom(factor);
    else return picked(0, 0, Infinity);
    moved();
  };
}

function render({ model, el }) {
  const canvas = Object.assign(document.createElement("canvas"), { tabIndex: 0, role: "application", ariaLabel: HELP });
  canvas.dataset.lmSuppressShortcuts = true; // or JupyterLab takes the keys
  const gl = canvas.getContext("webgl2", { antialias: false, depth: false });
  if (!gl) return void (el.textContent = "The 3-D view needs WebGL 2, which this browser does not offer.");
  const [svg, camera] = [shape("svg", {}), new Camera()];
  el.append(canvas, svg);
  let [painter, positions, size] = [new Painter(gl), new Float32Array(), ""];
  let [stale, frame, moving, completing] = [new Set(), 0, 0, 0];

  function draw() {
    const [width, height, pixel] = [canvas.clientWidth, canvas.clientHeight, devicePixelRatio];
    frame = 0;
    if (!width || !height) return;
    camera.focal = height / 2 / model.get("slope");
    if (size !== (size = `${width * pixel} ${height * pixel}`)) painter.resize(Math.round(width * pixel), Math.round(height * pixel));
    if (stale.has("points")) {
      const { buffer, byteOffset, byteLength } = model.get("positions");
      positions = new Float32Array(buffer.slice(byteOffset, byteOffset + byteLength));
      painter.load(positions, model.get("colors"));
      canvas.dataset.points = painter.count;
    }
    if (stale.has("points") || stale.has("view")) {
      const look = Object.fromEntries(["spacing", "reach", "shading"].map((name) => [name, model.get(name)]));
      painter.draw(camera, { ...look, pixel, moving });
      clearTimeout(completing);
    }
    svg.replaceChildren(...overlay(camera, model.get("marks"), width, height));
    stale.clear();
  }

  function redraw(part) {
    stale.add(part);
    frame ||= requestAnimationFrame(draw);
  }

  // Only a camera at rest goes to the kernel, which answers with the points that it sees.
  function moved() {
    clearTimeout(moving);
    moving = setTimeout(() => {
      moving = 0;
      model.set("camera", camera.state);
      if (canvas.clientHeight) model.set("aspect", canvas.clientWidth / canvas.clientHeight);
      model.save_changes();
      // Drawing all of the old points would only hold up the new ones.
      completing = setTimeout(redraw, model.get("partial") ? ANSWER_MS : 0, "view");
    }, REST_MS);
    redraw("view");
  }

  const pointAt = (...place) => camera.pick(positions, ...place);
  const picked = (...place) => [pointAt(...place)].filter(Boolean).forEach((position) => model.send({ position }));
  listen(canvas, camera, { moved, pointAt, picked });
  canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
  canvas.addEventListener("webglcontextrestored", () => (([painter, size] = [new Painter(gl), ""]), redraw("points")));
  const watched = {
    camera: () => {
      if (camera.eye && `${camera.state}` === `${model.get("camera")}`) return; // this view made the change
      camera.state = model.get("camera");
      redraw("view");
    },
    positions: () => redraw("points"),
    colors: () => redraw("points"),
    shading: () => redraw("view"),
    marks: () => redraw("marks"),
  };
  for (const [name, follow] of Object.entries(watched)) follow(), model.on(`change:${name}`, follow);
  const resized = new ResizeObserver(moved);
  resized.observe(canvas);
  return () => {
    for (const [name, follow] of Object.entries(watched)) model.off(`change:${name}`, follow);
    resized.disconnect(), clearTimeout(moving), clearTimeout(completing), cancelAnimationFrame(frame);
    gl.getExtension("WEBGL_lose_context")?.loseContext(); // a browser allows only a few at once
  };
}

export default { render };
