// Draws the cells. Their coordinates are uploaded to the GPU once, and a change of view updates only uniforms.

// The disk's diameter as a fraction of the canvas width. The margin keeps markers on the boundary from being clipped.
const DISK_FRACTION = 0.96;

// Shaders have 32-bit floats, which cannot distinguish cells near the boundary. So a coordinate is split into an
// integer multiple of 1 / FIXED_POINT_SCALE, which subtracts exactly and without overflow, and a float remainder.
const FIXED_POINT_SCALE = 2 ** 29;

const VERTEX_SHADER = `#version 300 es
in ivec2 fixedPoint;
in vec2 remainder;
in float gap;
in vec4 color;
uniform ivec2 centerFixedPoint;
uniform vec2 centerRemainder;
uniform float centerGap;
uniform bool isKlein;
uniform float markerDiameter;
out vec4 markerColor;
out float diameter;

void main() {
  vec2 center = vec2(centerFixedPoint) / ${FIXED_POINT_SCALE}.0;
  vec2 offset = vec2(fixedPoint - centerFixedPoint) / ${FIXED_POINT_SCALE}.0 + (remainder - centerRemainder);
  float squaredDistance = dot(offset, offset);
  float denominator = squaredDistance + gap * centerGap;
  vec2 position = (centerGap * offset - squaredDistance * center) / denominator;
  float positionGap = gap * centerGap / denominator;
  if (isKlein) position *= 2.0 / (2.0 - positionGap);

  gl_Position = vec4(position * ${DISK_FRACTION}, 0.0, 1.0);
  diameter = markerDiameter * mix(0.6, 1.0, sqrt(positionGap)); // smaller toward the boundary, where cells overlap
  gl_PointSize = diameter + 1.0;
  markerColor = color;
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
in vec4 markerColor;
in float diameter;
out vec4 fragmentColor;

void main() {
  float distanceFromCenter = length(gl_PointCoord - 0.5) * (diameter + 1.0);
  fragmentColor = markerColor * clamp(diameter / 2.0 + 0.5 - distanceFromCenter, 0.0, 1.0);
}`;

function toFixedPoint(coordinate) {
  return Math.round(coordinate * FIXED_POINT_SCALE);
}

function computeRemainder(coordinate) {
  return coordinate - toFixedPoint(coordinate) / FIXED_POINT_SCALE;
}

function linkProgram(gl) {
  const program = gl.createProgram();
  for (const [shaderType, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
    const shader = gl.createShader(shaderType);
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Error(gl.getProgramInfoLog(program));
  return program;
}

class Renderer {
  constructor(canvas, { x, y }) {
    const gl = canvas.getContext("webgl2", { antialias: false, depth: false });
    if (!gl) throw new Error("WebGL 2 is unavailable. Enable graphics acceleration, or use another browser.");
    this.gl = gl;
    this.cellCount = x.length;
    this.program = linkProgram(gl);
    gl.useProgram(this.program);
    gl.enable(gl.BLEND);
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);

    const coordinates = new Float64Array(2 * this.cellCount);
    const gaps = new Float32Array(this.cellCount);
    for (let cell = 0; cell < this.cellCount; cell++) {
      coordinates[2 * cell] = x[cell];
      coordinates[2 * cell + 1] = y[cell];
      gaps[cell] = Math.max(computeGap([x[cell], y[cell]]), Number.EPSILON);
    }
    const fixedPoints = new Int32Array(coordinates.map((coordinate) => toFixedPoint(coordinate)));
    const remainders = new Float32Array(coordinates.map((coordinate) => computeRemainder(coordinate)));
    gl.vertexAttribIPointer(this.addAttribute("fixedPoint", fixedPoints), 2, gl.INT, 0, 0);
    gl.vertexAttribPointer(this.addAttribute("remainder", remainders), 2, gl.FLOAT, false, 0, 0);
    gl.vertexAttribPointer(this.addAttribute("gap", gaps), 1, gl.FLOAT, false, 0, 0);
    // The colour and index buffers stay bound, for uploadColors() to fill.
    gl.vertexAttribPointer(this.addAttribute("color", new Uint8Array()), 4, gl.UNSIGNED_BYTE, true, 0, 0);
    gl.bindBuffer(gl.ELEMENT_ARRAY_BUFFER, gl.createBuffer());
  }

  addAttribute(name, values) {
    const { gl } = this;
    const location = gl.getAttribLocation(this.program, name);
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW);
    gl.enableVertexAttribArray(location);
    return location;
  }

  uploadColors({ colors, drawOrder }) {
    const { gl } = this;
    gl.bufferData(gl.ARRAY_BUFFER, colors, gl.STATIC_DRAW);
    gl.bufferData(gl.ELEMENT_ARRAY_BUFFER, drawOrder, gl.STATIC_DRAW);
  }

  drawCells(center, isKlein, markerDiameter) {
    const { gl } = this;
    const locateUniform = (name) => gl.getUniformLocation(this.program, name);
    const width = Math.round(gl.canvas.clientWidth * devicePixelRatio);
    if (gl.canvas.width !== width || gl.canvas.height !== width) {
      gl.canvas.width = width;
      gl.canvas.height = width;
    }
    gl.viewport(0, 0, width, width);
    gl.uniform2iv(locateUniform("centerFixedPoint"), center.map(toFixedPoint));
    gl.uniform2fv(locateUniform("centerRemainder"), center.map(computeRemainder));
    gl.uniform1f(locateUniform("centerGap"), Math.max(computeGap(center), Number.EPSILON));
    gl.uniform1i(locateUniform("isKlein"), isKlein);
    gl.uniform1f(locateUniform("markerDiameter"), markerDiameter * devicePixelRatio);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.drawElements(gl.POINTS, this.cellCount, gl.UNSIGNED_INT, 0);
  }
}
