// A camera that orbits a target. Its state is [...eye, ...target, ...up], as in Python.
const add = (a, b, times = 1) => a.map((value, axis) => value + times * b[axis]);
const scaled = (a, times) => a.map((value) => value * times);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [0, 1, 2].map((i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const unit = (a) => scaled(a, 1 / Math.hypot(...a));
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
const OFF_VERTICAL = 1e-4;
const STEEPEST = Math.PI / 2 - OFF_VERTICAL; // slightly off the vertical, so that left and right are defined

// Places on the screen are in CSS pixels from its middle, with y up.
class Camera {
  focal = 1; // in pixels
  size = 1; // of all that is shown

  set state(state) {
    [this.eye, this.target, this.up] = [0, 3, 6].map((start) => state.slice(start, start + 3));
  }

  get state() {
    return [...this.eye, ...this.target, ...this.up];
  }

  get distance() {
    return Math.hypot(...add(this.target, this.eye, -1));
  }

  get axes() {
    const ahead = unit(add(this.target, this.eye, -1));
    const right = unit(cross(ahead, this.up));
    return [right, cross(right, ahead), ahead];
  }

  // A plan or an elevation has no perspective. inspection/_sight.py has the same rule.
  get isParallel() {
    const rise = Math.abs(dot(this.axes[2], this.up));
    return rise < 1e-5 || rise > Math.cos(3 * OFF_VERTICAL);
  }

  // Returns [x, y, depth], or null for a place behind the camera. Without perspective, every place
  // is drawn as if it were at the target's depth.
  project(point) {
    const [x, y, ahead] = this.axes.map((axis) => dot(axis, add(point, this.eye, -1)));
    const depth = this.isParallel ? this.distance : ahead;
    return depth > 0 ? [(this.focal * x) / depth, (this.focal * y) / depth, depth] : null;
  }

  // The place that lies at (x, y) on the screen, this far ahead of the eye.
  unproject(x, y, length) {
    const [right, above, ahead] = this.axes;
    const pixel = (this.isParallel ? this.distance : length) / this.focal;
    return add(add(add(this.eye, ahead, length), right, x * pixel), above, y * pixel);
  }

  // Moves the target along the line of sight to a place's depth, which changes nothing that is seen.
  focus(point) {
    const ahead = this.axes[2];
    const step = dot(add(point, this.target, -1), ahead);
    if (this.isParallel) this.eye = add(this.eye, ahead, step);
    this.target = add(this.target, ahead, step);
  }

  turn(x, y) {
    const [right, , ahead] = this.axes;
    const back = cross(right, this.up);
    const tilt = clamp(Math.asin(clamp(-dot(ahead, this.up), -1, 1)) - y / 200, -STEEPEST, STEEPEST);
    const level = add(scaled(back, Math.cos(x / 200)), right, -Math.sin(x / 200));
    this.eye = add(this.target, add(scaled(level, Math.cos(tilt)), this.up, Math.sin(tilt)), this.distance);
  }

  // Turns about the target, until the eye lies in this direction from it.
  lookFrom(backward) {
    const level = cross(this.axes[0], this.up);
    const rise = dot(backward, this.up);
    if (Math.abs(rise) > Math.sin(STEEPEST))
      backward = add(scaled(level, Math.cos(STEEPEST)), this.up, Math.sign(rise) * Math.sin(STEEPEST));
    this.eye = add(this.target, backward, this.distance);
  }

  pan(x, y) {
    const [right, above] = this.axes;
    const step = scaled(add(scaled(right, x), above, y), -this.distance / this.focal);
    [this.eye, this.target] = [add(this.eye, step), add(this.target, step)];
  }

  // Zooms so that whatever lies at (x, y), at the target's depth, keeps its place on the screen.
  zoom(factor, x = 0, y = 0) {
    const nearest = Math.max(1e-6 * this.size, 1e-11 * Math.hypot(...this.target));
    const distance = clamp(this.distance * factor, nearest, 1e7 * this.size);
    this.pan(-x, -y);
    this.eye = add(this.target, this.axes[2], -distance);
    this.pan(x, y);
  }
}
