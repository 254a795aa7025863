// Draws the layers with the programs of shaders.js. A layer is the state of a `DrawnLayer`.
const FRAME_MS = 50;
const MOST_STRIDE = 21; // WebGL steps by at most 255 bytes
const VERTEX_BITS = 22; // of what a pixel stores. The bits above are its layer's number, from 1

class Painter {
  perFrame = 30_000; // points and faces, while the camera moves; it grows if frames are quick
  buffers = new Map(); // by the bytes that each holds
  layers = []; // those of the last frame

  constructor(gl) {
    this.gl = gl;
    [this.points, this.faces, this.light] = [POINTS, FACES, LIGHT].map((sources) => this.compile(sources));
    this.textures = [gl.createTexture(), gl.createTexture(), gl.createTexture()];
    this.frame = gl.createFramebuffer();
    this.vertices = gl.createVertexArray();
  }

  compile(sources) {
    const { gl } = this;
    const program = gl.createProgram();
    [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].forEach((kind, stage) => {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, `#version 300 es\nprecision highp float;\nprecision highp int;\n${sources[stage]}`);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    });
    gl.linkProgram(program);
    return program;
  }

  resize(width, height) {
    const { gl } = this;
    if (this.size === (this.size = `${width} ${height}`)) return;
    Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.frame);
    [
      [gl.COLOR_ATTACHMENT0, gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE],
      [gl.DEPTH_ATTACHMENT, gl.DEPTH_COMPONENT24, gl.DEPTH_COMPONENT, gl.UNSIGNED_INT],
      [gl.COLOR_ATTACHMENT1, gl.RG32UI, gl.RG_INTEGER, gl.UNSIGNED_INT],
    ].forEach(([attachment, stored, format, type], which) => {
      gl.activeTexture(gl.TEXTURE0 + which);
      gl.bindTexture(gl.TEXTURE_2D, this.textures[which]);
      gl.texImage2D(gl.TEXTURE_2D, 0, stored, width, height, 0, format, type, null);
      for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER])
        gl.texParameteri(gl.TEXTURE_2D, filter, gl.NEAREST);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, this.textures[which], 0);
    });
    gl.drawBuffers([gl.COLOR_ATTACHMENT0, gl.COLOR_ATTACHMENT1]);
    gl.readBuffer(gl.COLOR_ATTACHMENT1);
  }

  // Bytes are uploaded when they are first drawn.
  bind(bytes, target = this.gl.ARRAY_BUFFER) {
    const { gl } = this;
    const isNew = !this.buffers.has(bytes);
    if (isNew) this.buffers.set(bytes, gl.createBuffer());
    gl.bindBuffer(target, this.buffers.get(bytes));
    if (isNew) gl.bufferData(target, bytes, gl.STATIC_DRAW);
  }

  releaseAllBut(layers) {
    const kept = new Set(layers.flatMap(Object.values));
    for (const [bytes, buffer] of this.buffers)
      if (!kept.has(bytes)) this.gl.deleteBuffer(buffer), this.buffers.delete(bytes);
  }

  use(program) {
    this.gl.useProgram(program);
    return (name) => this.gl.getUniformLocation(program, name);
  }

  // `pixel` is the size of a CSS pixel. A `rough` frame leaves out what would make it slow.
  // Returns whether all was drawn.
  draw(layers, camera, { slab, shading, rough, pixel }) {
    const { gl } = this;
    const cost = (layer) => layer.dots + layer.faces.byteLength / 12;
    const total = layers.reduce((sum, layer) => sum + cost(layer), 0);
    const stride = rough ? clamp(Math.ceil(total / this.perFrame), 1, MOST_STRIDE) : 1;
    this.layers = layers;
    this.camera = Object.assign(new Camera(), camera);
    this.releaseAllBut(layers);
    gl.bindVertexArray(this.vertices);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.frame);
    gl.enable(gl.DEPTH_TEST);
    gl.clearBufferfv(gl.COLOR, 0, [0, 0, 0, 0]);
    gl.clearBufferuiv(gl.COLOR, 1, [0, 0, 0, 0]);
    gl.clear(gl.DEPTH_BUFFER_BIT);
    layers.forEach((layer, number) => {
      const look = { slab, shading, pixel, first: (number + 1) << VERTEX_BITS };
      const step = cost(layer) > this.perFrame / layers.length ? stride : 1;
      if (layer.faces.byteLength && step === 1) this.drawFaces(layer, look);
      // A mesh that is too slow to turn is drawn as its vertices meanwhile.
      this.drawPoints(layer, step === 1 ? layer.dots : layer.positions.byteLength / 12, step, look);
    });

    const at = this.use(this.light);
    gl.uniform1i(at("depths"), 1);
    gl.uniform1f(at("strength"), shading ? camera.focal / 16 : 0);
    gl.uniform1f(at("pixel"), pixel);
    gl.bindVertexArray(null);
    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
    if (stride === 1 && total > this.perFrame) this.time(total);
    return stride === 1;
  }

  // Sets what both programs need, in the layer's own coordinates.
  prepare(program, layer, stride, { slab, shading, pixel, first }) {
    const { gl, camera } = this;
    const at = this.use(program);
    const local = (place) => scaled(add(place, layer.origin, -1), 1 / layer.size);
    gl.uniform3fv(at("eye"), local(camera.eye));
    gl.uniformMatrix3fv(at("axes"), false, scaled(camera.axes.flat(), layer.size / camera.distance));
    gl.uniform2fv(at("lens"), [gl.canvas.width, gl.canvas.height].map((side) => (2 * pixel * camera.focal) / side));
    gl.uniform3fv(at("middle"), slab ? local(slab.point) : [0, 0, 0]);
    gl.uniform3fv(at("across"), slab ? scaled(slab.normal, Math.min((2 * layer.size) / slab.thickness, 1e30)) : [0, 0, 0]);
    gl.uniform1f(at("haze"), shading ? 0.7 : 0);
    gl.uniform1i(at("parallel"), camera.isParallel);
    gl.uniform1ui(at("first"), first);
    const rgb = [1, 3, 5].map((start) => parseInt(layer.color.slice(start, start + 2) || "0", 16) / 255);
    [
      [layer.positions, 3, gl.FLOAT, 12],
      [layer.colors, 3, gl.UNSIGNED_BYTE, 3, rgb],
      [layer.selected, 1, gl.UNSIGNED_BYTE, 1],
    ].forEach(([bytes, columns, type, rowBytes, otherwise = [0, 0, 0]], which) => {
      if (!bytes.byteLength) return gl.disableVertexAttribArray(which), gl.vertexAttrib3fv(which, otherwise);
      this.bind(bytes);
      gl.enableVertexAttribArray(which);
      gl.vertexAttribPointer(which, columns, type, true, rowBytes * stride, 0);
    });
    return at;
  }

  drawPoints(layer, count, stride, look) {
    if (!count) return;
    const { gl, camera } = this;
    const at = this.prepare(this.points, layer, stride, look);
    gl.uniform1f(at("width"), (1.5 * layer.spacing * camera.focal * stride ** 0.25) / camera.distance);
    gl.uniform1f(at("reach"), clamp(layer.reach / camera.distance, 1e-7, 1e30));
    gl.uniform1f(at("largest"), layer.largest);
    gl.uniform1f(at("pixel"), look.pixel);
    gl.uniform1ui(at("stride"), stride);
    gl.drawArrays(gl.POINTS, 0, Math.ceil(count / stride));
  }

  drawFaces(layer, look) {
    const { gl } = this;
    const at = this.prepare(this.faces, layer, 1, look);
    gl.uniform1f(at("light"), look.shading ? 1 : 0);
    gl.uniform1f(at("lift"), 0);
    this.bind(layer.faces, gl.ELEMENT_ARRAY_BUFFER);
    gl.drawElements(gl.TRIANGLES, layer.faces.byteLength / 4, gl.UNSIGNED_INT, 0);
    if (!look.slab) return;

    // A surface that is seen along itself covers no pixel, so its profile is drawn as a line.
    // Finding it visits every face, so it is kept while only the camera moves.
    const plane = `${look.slab.point} ${look.slab.normal}`;
    if (layer.plane !== plane) Object.assign(layer, { plane, profile: profileOf(layer, look.slab) });
    if (!layer.profile.length) return;
    const line = { ...layer, positions: layer.profile, colors: [], selected: [], color: "#1c2530" };
    this.prepare(this.faces, line, 1, { ...look, slab: null });
    gl.uniform1f(at("light"), 0);
    gl.uniform1f(at("lift"), 0.003); // towards the eye, or the surface would hide it
    gl.drawArrays(gl.LINES, 0, layer.profile.length / 3);
  }

  // Finds what the last frame shows at a pixel, or else at the nearest one within `reach` pixels.
  // Returns its layer's serial, its place, and its row unless it is on a face.
  pick(column, row, reach) {
    const { gl, camera } = this;
    const [left, bottom] = [Math.max(column - reach, 0), Math.max(row - reach, 0)];
    const width = Math.min(column + reach + 1, gl.canvas.width) - left;
    const height = Math.min(row + reach + 1, gl.canvas.height) - bottom;
    if (!this.layers.length || width <= 0 || height <= 0) return null;
    const pixels = new Uint32Array(4 * width * height);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.frame);
    gl.readPixels(left, bottom, width, height, gl.RGBA_INTEGER, gl.UNSIGNED_INT, pixels);
    const placeOf = (i) => [left + (i % width), bottom + Math.floor(i / width)];
    let [best, least] = [-1, reach + 0.5];
    for (let i = 0; i < width * height; i++) {
      if (!pixels[4 * i]) continue;
      const [x, y] = placeOf(i);
      const gap = Math.hypot(x - column, y - row);
      if (gap < least) [best, least] = [i, gap];
    }
    if (best < 0) return null;

    const [id, depth] = [pixels[4 * best], new Float32Array(pixels.buffer)[4 * best + 1]];
    const [layer, vertex] = [this.layers[(id >>> VERTEX_BITS) - 1], id % 2 ** VERTEX_BITS];
    if (depth) {
      const sides = [gl.canvas.width, gl.canvas.height];
      const [x, y] = placeOf(best).map((at, axis) => (at + 0.5 - sides[axis] / 2) / devicePixelRatio);
      return { serial: layer.serial, row: null, place: camera.unproject(x, y, depth * camera.distance) };
    }
    return { serial: layer.serial, row: layer.rows.getUint32(4 * vertex, true), place: placeOfVertex(layer, vertex) };
  }

  async time(count) {
    const { gl } = this;
    const [start, fence] = [performance.now(), gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0)];
    gl.flush();
    while (gl.getSyncParameter(fence, gl.SYNC_STATUS) === gl.UNSIGNALED) await new Promise((wake) => setTimeout(wake, 5));
    gl.deleteSync(fence);
    this.perFrame = Math.max((count * FRAME_MS) / (performance.now() - start), 30_000);
  }
}

function placeOfVertex({ positions, origin, size }, vertex) {
  return add(origin, [0, 4, 8].map((byte) => positions.getFloat32(12 * vertex + byte, true)), size);
}

// Returns the ends of the lines in which a slab's middle cuts a layer's faces.
function profileOf(layer, { point, normal }) {
  const [positions, faces] = [typed(Float32Array, layer.positions), typed(Uint32Array, layer.faces)];
  const level = dot(add(point, layer.origin, -1), normal) / layer.size;
  const [x, y, z] = normal;
  const heights = Float64Array.from({ length: positions.length / 3 }, (_, i) =>
    x * positions[3 * i] + y * positions[3 * i + 1] + z * positions[3 * i + 2] - level);
  const ends = [];
  for (let corner = 0; corner < faces.length; corner++) {
    const a = faces[corner], b = faces[corner % 3 === 2 ? corner - 2 : corner + 1];
    if (heights[a] > 0 === heights[b] > 0) continue;
    const share = heights[a] / (heights[a] - heights[b]);
    for (const axis of [0, 1, 2]) ends.push((1 - share) * positions[3 * a + axis] + share * positions[3 * b + axis]);
  }
  return new Float32Array(ends);
}
