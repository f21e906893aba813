// Points are [x, y] in the Poincaré disk. A view is the translation that takes its centre to the origin.

function computeGap([x, y]) {
  return 1 - x * x - y * y;
}

function scalePoint([x, y], factor) {
  return [x * factor, y * factor];
}

// The same isometry as geometry.move_to_origin.
function moveToOrigin(point, center) {
  const dx = point[0] - center[0];
  const dy = point[1] - center[1];
  const squaredDistance = dx * dx + dy * dy;
  const centerGap = computeGap(center);
  const denominator = squaredDistance + computeGap(point) * centerGap;
  return [
    (centerGap * dx - squaredDistance * center[0]) / denominator,
    (centerGap * dy - squaredDistance * center[1]) / denominator,
  ];
}

// Returns the unique centre whose view takes `point` (p) to `target` (q): in complex numbers, the solution c of
// (p - c) / (1 - conj(c) p) = q.
function solveCenter(point, target) {
  const pointGap = computeGap(point);
  const targetGap = computeGap(target);
  const denominator = pointGap + targetGap - pointGap * targetGap;
  return [0, 1].map((axis) => (point[axis] * targetGap - target[axis] * pointGap) / denominator);
}

function toKlein(point) {
  return scalePoint(point, 2 / (2 - computeGap(point)));
}

function fromKlein(point) {
  return scalePoint(point, 1 / (1 + Math.sqrt(computeGap(point))));
}

// Returns the point on the geodesic from the origin to `point`, at `fraction` of its hyperbolic length.
function interpolateFromOrigin(point, fraction) {
  const norm = Math.min(Math.hypot(...point), 1 - Number.EPSILON);
  return norm === 0 ? point : scalePoint(point, Math.tanh(fraction * Math.atanh(norm)) / norm);
}
