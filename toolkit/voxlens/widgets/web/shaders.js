// Points and faces in WebGL 2, with eye-dome lighting: a pixel darkens by how far it lies behind
// those around. Depth is stored as its logarithm, which suits every scale and is what that lighting
// compares. Each pixel also stores what was drawn there, so a click finds exactly what it shows.
const OCTAVES = "24.0";

// Without perspective, things behind the eye are drawn too, so depths count both ways from the target.
const DEPTH = `uniform bool parallel;
  float octaves(float depth) {
    return parallel ? sign(depth - 1.0) * log2(1.0 + abs(depth - 1.0)) : log2(max(depth, 1e-7));
  }`;

const VERTEX = `${DEPTH}
  layout(location = 0) in vec3 position;
  layout(location = 1) in vec3 rgb;
  layout(location = 2) in float selected;
  uniform vec3 eye, middle, across; // the last two are the section's
  uniform mat3 axes; // scaled, so that the camera's target is at depth 1
  uniform vec2 lens;
  uniform float haze;
  vec3 tinted(float depth) {
    vec3 color = selected > 0.0 ? mix(rgb, vec3(1, 0, 0.75), 0.8) : rgb;
    // Far behind the target, things fade, so that a close-up stands out from the rest.
    return mix(color, vec3(0.945, 0.957, 0.969), haze * smoothstep(1.5, 6.0, depth));
  }`;

const FRAGMENT = `layout(location = 0) out vec4 result;
  layout(location = 1) out highp uvec2 source;`;

const POINTS = [
  `${VERTEX}
  uniform float width, reach, largest, pixel;
  uniform uint first, stride;
  flat out vec3 color;
  flat out uint id;
  void main() {
    vec3 seen = (position - eye) * axes;
    float depth = parallel ? 1.0 : seen.z;
    gl_Position = vec4(lens * seen.xy, octaves(seen.z) / ${OCTAVES} * depth, depth);
    if (abs(dot(position - middle, across)) > 1.0) gl_Position = vec4(2, 2, 2, 1);
    gl_PointSize = pixel * clamp(width / clamp(depth, 1e-7, reach), 1.5, largest);
    color = tinted(depth);
    id = first + stride * uint(gl_VertexID);
  }`,
  `${FRAGMENT}
  flat in vec3 color;
  flat in highp uint id;
  void main() {
    result = vec4(color, 1);
    source = uvec2(id, 0);
  }`,
];

// A logarithm is not linear across a triangle, so each pixel takes its own.
const FACES = [
  `${VERTEX}
  out vec3 color, seen;
  out float offset;
  void main() {
    seen = (position - eye) * axes;
    float depth = parallel ? 1.0 : seen.z;
    gl_Position = vec4(lens * seen.xy, 0.5 * depth - 1e-4, depth);
    color = tinted(depth);
    offset = dot(position - middle, across);
  }`,
  `${FRAGMENT}
  ${DEPTH}
  uniform highp uint first;
  uniform float light, lift;
  in vec3 color, seen;
  in float offset;
  void main() {
    vec3 normal = cross(dFdx(seen), dFdy(seen));
    if (abs(offset) > 1.0) discard;
    normal /= max(max(abs(normal.x), abs(normal.y)), max(abs(normal.z), 1e-37));
    float lit = abs(dot(normal, vec3(0.4, -0.55, 0.73))) / max(length(normal), 1.0);
    result = vec4(color * mix(1.0, 0.5 + 0.55 * lit, light), 1);
    source = uvec2(first, floatBitsToUint(seen.z));
    gl_FragDepth = 0.5 + 0.5 * (octaves(seen.z) - lift) / ${OCTAVES};
  }`,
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
    if (result.a == 0.0) return;
    float depth = texelFetch(depths, ivec2(gl_FragCoord.xy), 0).r;
    float sunk = behind(depth, vec2(1, 0)) + behind(depth, vec2(-1, 0))
      + behind(depth, vec2(0, 1)) + behind(depth, vec2(0, -1));
    result.rgb *= 0.45 + 0.55 * exp(-strength * ${OCTAVES} * sunk);
  }`,
];
