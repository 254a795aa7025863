// Moving the camera by pointer, wheel and keys.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ZOOMS = { "+": 0.7, "=": 0.7, "-": 1 / 0.7 };
const CLICK_PIXELS = 4; // a press that moves less is a click

// A tool may take a drag for itself: `grab` then returns { move, end }. `click` gets each click.
function followPointers(picture, { grab, click }) {
  const { el, camera } = picture;
  // A press uses the canvas's position at its start, since an answer from the kernel may move it.
  let box;
  const place = (event) => {
    if (!pointers.size) box = el.getBoundingClientRect();
    return picture.placeOf(event, box);
  };
  const pointers = new Map();
  let [travelled, lastWheel, drag] = [0, -Infinity, null];
  el.onpointerdown = (event) => {
    el.setPointerCapture(event.pointerId);
    const start = place(event);
    travelled = pointers.size ? Infinity : 0;
    drag = pointers.size || event.button ? null : grab(start, event);
    pointers.set(event.pointerId, start);
  };
  el.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const [before, now] = [pointers.get(event.pointerId), place(event)];
    pointers.set(event.pointerId, now);
    const step = add(now, before, -1);
    if ((travelled += Math.hypot(...step)) < CLICK_PIXELS) return;
    if (drag) return drag.move(now);
    const other = [...pointers.values()].find((pointer) => pointer !== now);
    const apart = (pointer) => Math.hypot(...add(pointer, other, -1)) + 1;
    if (other) camera.zoom(apart(before) / apart(now)), camera.pan(...scaled(step, 0.5));
    else if (event.shiftKey || event.buttons > 1) camera.pan(...step);
    else camera.turn(...step);
    picture.moved();
  };
  el.onpointerup = (event) => {
    if (pointers.has(event.pointerId) && !event.button) {
      if (travelled < CLICK_PIXELS) click(place(event), event);
      else drag?.end?.(event);
    }
    pointers.delete(event.pointerId);
  };
  el.onpointercancel = (event) => pointers.delete(event.pointerId);
  el.oncontextmenu = (event) => (event.preventDefault(), event.stopPropagation());
  el.onwheel = (event) => {
    event.preventDefault();
    // Zoom towards the surface under the pointer, and not to some depth before or behind it.
    if (event.timeStamp - lastWheel > 3 * REST_MS) picture.focusOn(place(event));
    lastWheel = event.timeStamp;
    camera.zoom(2 ** (event.deltaY / (event.deltaMode ? 12 : 400)), ...place(event));
    picture.moved();
  };
}

// Returns whether the key was one of the camera's.
function steerByKey(picture, { key, shiftKey, repeat }) {
  const { camera } = picture;
  if (key in ARROWS) camera[shiftKey ? "pan" : "turn"](...scaled(ARROWS[key], 30));
  else if (key in ZOOMS) repeat || picture.focusOn([0, 0]), camera.zoom(ZOOMS[key]);
  else return false;
  picture.moved();
  return true;
}
