// Points in WebGL 2, with eye-dome lighting: a pixel darkens by how far it lies behind those around.
// Depth is stored as its logarithm, which suits every scale and is what that lighting compares.
const OCTAVES = "24.0";
const FRAME_MS = 50;
const MOST_STRIDE = 21; // WebGL steps by at most 255 bytes

const POINTS = [
  `layout(location = 0) in vec3 position;
  layout(location = 1) in vec3 rgb;
  uniform vec3 eye;
  uniform mat3 axes;
  uniform vec2 lens;
  uniform float width, reach, pixel, haze;
  flat out vec3 color;
  void main() {
    vec3 seen = (position - eye) * axes;
    float depth = max(seen.z, 1e-7);
    gl_Position = vec4(lens * seen.xy, log2(depth) / ${OCTAVES} * seen.z, seen.z);
    gl_PointSize = pixel * clamp(width / min(depth, reach), 1.5, 7.0);
    // Far behind the target, points fade, so that a close-up stands out from the rest.
    color = mix(rgb, vec3(0.945, 0.957, 0.969), 0.7 * smoothstep(1.5, 6.0, depth * haze));
  }`,
  `flat in vec3 color;
  out vec4 result;
  void main() { result = vec4(color, 1); }`,
];

const LIGHT = [
  `void main() { gl_Position = vec4(4 * (gl_VertexID & 1) - 1, 2 * (gl_VertexID & 2) - 1, 0, 1); }`,
  `uniform highp sampler2D colors, depths;
  uniform float strength, pixel;
  out vec4 result;
  float behind(float depth, vec2 step) {
    ivec2 at = clamp(ivec2(gl_FragCoord.xy + 2.0 * pixel * step), ivec2(0), textureSize(depths, 0) - 1);
    return max(depth - texelFetch(depths, at, 0).r, 0.0);
  }
  void main() {
    result = texelFetch(colors, ivec2(gl_FragCoord.xy), 0);
    float depth = texelFetch(depths, ivec2(gl_FragCoord.xy), 0).r;
    float sunk = behind(depth, vec2(1, 0)) + behind(depth, vec2(-1, 0))
      + behind(depth, vec2(0, 1)) + behind(depth, vec2(0, -1));
    result.rgb *= 0.45 + 0.55 * exp(-strength * ${OCTAVES} * sunk);
  }`,
];

class Painter {
  pointsPerFrame = 30_000; // while the camera moves; it grows if frames are drawn quickly

  constructor(gl) {
    this.gl = gl;
    [this.points, this.light] = [POINTS, LIGHT].map((sources) => this.compile(sources));
    this.buffers = [gl.createBuffer(), gl.createBuffer()];
    this.textures = [gl.createTexture(), gl.createTexture()];
    this.frame = gl.createFramebuffer();
    this.vertices = gl.createVertexArray();
  }

  compile(sources) {
    const { gl } = this;
    const program = gl.createProgram();
    [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].forEach((kind, stage) => {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, `#version 300 es\nprecision highp float;\n${sources[stage]}`);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    });
    gl.linkProgram(program);
    return program;
  }

  // Each point has three floats for its position, and four bytes for its colour.
  load(positions, colors) {
    const { gl } = this;
    [positions, colors].forEach((data, which) => {
      gl.bindBuffer(gl.ARRAY_BUFFER, this.buffers[which]);
      gl.bufferData(gl.ARRAY_BUFFER, data, gl.STATIC_DRAW);
    });
    this.count = positions.length / 3;
  }

  resize(width, height) {
    const { gl } = this;
    Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.frame);
    [
      [gl.COLOR_ATTACHMENT0, gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE],
      [gl.DEPTH_ATTACHMENT, gl.DEPTH_COMPONENT24, gl.DEPTH_COMPONENT, gl.UNSIGNED_INT],
    ].forEach(([attachment, stored, format, type], which) => {
      gl.activeTexture(gl.TEXTURE0 + which);
      gl.bindTexture(gl.TEXTURE_2D, this.textures[which]);
      gl.texImage2D(gl.TEXTURE_2D, 0, stored, width, height, 0, format, type, null);
      for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER])
        gl.texParameteri(gl.TEXTURE_2D, filter, gl.NEAREST);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, this.textures[which], 0);
    });
  }

  // `pixel` is the size of a CSS pixel.
  draw(camera, { spacing, reach, shading, moving, pixel }) {
    const { gl } = this;
    const stride = moving ? clamp(Math.ceil(this.count / this.pointsPerFrame), 1, MOST_STRIDE) : 1;
    const use = (program) => (gl.useProgram(program), (name) => gl.getUniformLocation(program, name));
    let at = use(this.points);
    gl.uniform3fv(at("eye"), camera.eye);
    gl.uniformMatrix3fv(at("axes"), false, camera.axes.flat());
    gl.uniform2fv(at("lens"), [gl.canvas.width, gl.canvas.height].map((side) => (2 * pixel * camera.focal) / side));
    gl.uniform1f(at("width"), 1.5 * spacing * camera.focal * stride ** 0.25);
    gl.uniform1f(at("reach"), reach);
    gl.uniform1f(at("haze"), shading ? 1 / camera.distance : 0);
    gl.uniform1f(at("pixel"), pixel);
    gl.bindVertexArray(this.vertices);
    [[gl.FLOAT, 12], [gl.UNSIGNED_BYTE, 4]].forEach(([type, bytes], which) => {
      gl.bindBuffer(gl.ARRAY_BUFFER, this.buffers[which]);
      gl.enableVertexAttribArray(which);
      gl.vertexAttribPointer(which, 3, type, true, bytes * stride, 0);
    });
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.frame);
    gl.enable(gl.DEPTH_TEST);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.drawArrays(gl.POINTS, 0, Math.ceil(this.count / stride));

    at = use(this.light);
    gl.uniform1i(at("depths"), 1);
    gl.uniform1f(at("strength"), shading ? camera.focal / 16 : 0);
    gl.uniform1f(at("pixel"), pixel);
    gl.bindVertexArray(null);
    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
    if (!moving && this.count > this.pointsPerFrame) this.time(this.count);
  }

  async time(count) {
    const { gl } = this;
    const [start, fence] = [performance.now(), gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0)];
    gl.flush();
    while (gl.getSyncParameter(fence, gl.SYNC_STATUS) === gl.UNSIGNALED) await new Promise((wake) => setTimeout(wake, 5));
    gl.deleteSync(fence);
    this.pointsPerFrame = Math.max((count * FRAME_MS) / (performance.now() - start), 30_000);
  }
}
