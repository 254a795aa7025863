// A camera that orbits a target. Its state is [...eye, ...target, ...up], as in Python.
const add = (a, b, times = 1) => a.map((value, axis) => value + times * b[axis]);
const scaled = (a, times) => a.map((value) => value * times);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [0, 1, 2].map((i) => a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
const unit = (a) => scaled(a, 1 / Math.hypot(...a));
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

// Places on the screen are in CSS pixels from its middle, with y up.
class Camera {
  focal = 1; // in pixels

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

  // Returns [x, y, depth], or null for a place behind the camera.
  project(point) {
    const [x, y, depth] = this.axes.map((axis) => dot(axis, add(point, this.eye, -1)));
    return depth > 0 ? [(this.focal * x) / depth, (this.focal * y) / depth, depth] : null;
  }

  // Finds the foremost point under (x, y), or else the closest beside it.
  pick(positions, x, y, beside = 14, under = 3) {
    const [[rx, ry, rz], [ux, uy, uz], [ax, ay, az]] = this.axes;
    const [ex, ey, ez] = this.eye;
    let [best, bestGap, bestDepth] = [-1, beside ** 2, Infinity];
    for (let i = 0; i < positions.length; i += 3) {
      const px = positions[i] - ex, py = positions[i + 1] - ey, pz = positions[i + 2] - ez;
      const depth = px * ax + py * ay + pz * az;
      const across = ((px * rx + py * ry + pz * rz) * this.focal) / depth - x;
      const above = ((px * ux + py * uy + pz * uz) * this.focal) / depth - y;
      const gap = Math.max(across * across + above * above, under * under);
      if (depth > 0 && (gap < bestGap || (gap === bestGap && depth < bestDepth)))
        [best, bestGap, bestDepth] = [i, gap, depth];
    }
    return best < 0 ? null : [...positions.subarray(best, best + 3)];
  }

  // Moves the target along the line of sight, which changes nothing that is seen.
  focus(point) {
    this.target = add(this.eye, this.axes[2], this.project(point)[2]);
  }

  turn(x, y) {
    const [right, , ahead] = this.axes;
    const back = cross(right, this.up);
    const tilt = clamp(Math.asin(clamp(-dot(ahead, this.up), -1, 1)) - y / 200, -1.569, 1.569);
    const level = add(scaled(back, Math.cos(x / 200)), right, -Math.sin(x / 200));
    this.eye = add(this.target, add(scaled(level, Math.cos(tilt)), this.up, Math.sin(tilt)), this.distance);
  }

  pan(x, y) {
    const [right, above] = this.axes;
    const step = scaled(add(scaled(right, x), above, y), -this.distance / this.focal);
    [this.eye, this.target] = [add(this.eye, step), add(this.target, step)];
  }

  // Zooms so that whatever lies at (x, y), at the target's depth, keeps its place on the screen.
  zoom(factor, x = 0, y = 0) {
    const distance = clamp(this.distance * factor, 1e-6, 1e7);
    this.pan(-x, -y);
    this.eye = add(this.target, this.axes[2], -distance);
    this.pan(x, y);
  }
}
