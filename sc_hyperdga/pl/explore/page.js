// Connects pointer events and the controls to the view.

// Pointer positions are clamped to this fraction of the disk's radius, since the boundary is at infinite distance.
const MAX_POINTER_RADIUS = 0.995;

// Dragging stops at a hyperbolic distance of about 31 from the origin, where float64 rounding makes the view jump.
const MIN_CENTER_GAP = 1e-13;

// Decimal digits of `center=` in addition to those needed to distinguish the centre from the boundary.
const EXTRA_CENTER_DIGITS = 5;

const RING_RADII = [1, 2, 3, 4];
const ANIMATION_MILLISECONDS = 400;
const DOUBLE_TAP_MILLISECONDS = 400;

// The hit-test radius for cells, the movement below which a touch is a tap, and the offset of the tooltip.
const POINTER_TOLERANCE_PIXELS = 12;

const getElement = (id) => document.getElementById(id);

class DiskView {
  constructor(data) {
    this.data = data;
    this.canvas = getElement("cells");
    this.renderer = new Renderer(this.canvas, data);
    this.center = data.initialCenter;
    this.isKlein = false;
    this.animationFrameId = 0;
    this.drawFrameId = 0;
    this.selectColumn(0);
    this.selectModel("poincare");
  }

  get pixelRadius() {
    return (this.canvas.clientWidth / 2) * DISK_FRACTION;
  }

  requestRedraw() {
    this.drawFrameId ||= requestAnimationFrame(() => {
      this.drawFrameId = 0;
      this.renderer.drawCells(this.center, this.isKlein, this.data.markerDiameter);
      const digitCount =
        EXTRA_CENTER_DIGITS + Math.ceil(-Math.log10(Math.max(computeGap(this.center), Number.EPSILON)));
      getElement("center").textContent = `center=[${this.center.map((value) => value.toFixed(digitCount)).join(", ")}]`;
      document.body.setAttribute("aria-busy", this.animationFrameId !== 0);
    });
    document.body.setAttribute("aria-busy", true);
  }

  updateColors() {
    this.renderer.uploadColors(computeCellColors(this.column, this.isolatedGroups, this.data.x.length));
    this.requestRedraw();
  }

  // When many explorers are open, browsers discard the oldest WebGL context, and may restore it later.
  restoreRenderer() {
    this.renderer = new Renderer(this.canvas, this.data);
    this.updateColors();
  }

  selectColumn(index) {
    const column = this.data.columns[index];
    this.column = column;
    this.isolatedGroups = new Set();
    if (column) {
      const rows = column.groups ? buildGroupLegend(column, (group) => this.toggleGroup(group)) : buildColorbar(column);
      getElement("legend").replaceChildren(...rows);
    }
    this.updateColors();
  }

  toggleGroup(group) {
    if (!this.isolatedGroups.delete(group)) this.isolatedGroups.add(group);
    this.updateColors();
    return this.isolatedGroups.has(group);
  }

  selectModel(name) {
    this.isKlein = name === "klein";
    const rings = RING_RADII.map((radius) => {
      const ring = getElement("boundary").cloneNode();
      ring.removeAttribute("id");
      ring.setAttribute("r", Math.tanh(this.isKlein ? radius : radius / 2));
      return ring;
    });
    getElement("rings").replaceChildren(...rings);
    this.requestRedraw();
  }

  // Returns the pointer position of `event` in the displayed model, with the boundary at radius 1.
  getDisplayPosition(event) {
    const bounds = this.canvas.getBoundingClientRect();
    const pixelOffset = [
      event.clientX - bounds.left - bounds.width / 2,
      bounds.top + bounds.height / 2 - event.clientY,
    ];
    return scalePoint(pixelOffset, 1 / this.pixelRadius);
  }

  // Returns the pointer position of `event` in the view's Poincaré disk, whichever model is displayed.
  getViewPosition(event) {
    const position = this.getDisplayPosition(event);
    const clampedPosition = scalePoint(position, Math.min(1, MAX_POINTER_RADIUS / Math.hypot(...position)));
    return this.isKlein ? fromKlein(clampedPosition) : clampedPosition;
  }

  // Returns the point under the pointer in the coordinates of the embedding, or null outside the disk.
  getPointerPoint(event) {
    if (computeGap(this.getDisplayPosition(event)) <= 0) return null;
    return moveToOrigin(this.getViewPosition(event), scalePoint(this.center, -1));
  }

  getCellPoint(cell) {
    return [this.data.x[cell], this.data.y[cell]];
  }

  // Returns the index of the nearest cell within POINTER_TOLERANCE_PIXELS of the pointer, or null.
  // While groups are isolated, only their cells are searched.
  findNearestCell(event) {
    const pointerPosition = this.getDisplayPosition(event);
    let nearestCell = null;
    let minSquaredDistance = (POINTER_TOLERANCE_PIXELS / this.pixelRadius) ** 2;
    for (let cell = 0; cell < this.data.x.length; cell++) {
      if (this.isolatedGroups.size && !this.isolatedGroups.has(this.column.values[cell])) continue;
      const viewPosition = moveToOrigin(this.getCellPoint(cell), this.center);
      const displayPosition = this.isKlein ? toKlein(viewPosition) : viewPosition;
      const squaredDistance =
        (displayPosition[0] - pointerPosition[0]) ** 2 + (displayPosition[1] - pointerPosition[1]) ** 2;
      if (squaredDistance < minSquaredDistance) {
        minSquaredDistance = squaredDistance;
        nearestCell = cell;
      }
    }
    return nearestCell;
  }

  movePointTo(point, target) {
    const center = solveCenter(point, target);
    if (computeGap(center) > MIN_CENTER_GAP) this.center = center;
    this.requestRedraw();
  }

  stopAnimation() {
    cancelAnimationFrame(this.animationFrameId);
    this.animationFrameId = 0;
    this.requestRedraw();
  }

  animateCenterTo(point) {
    this.stopAnimation();
    const startPosition = moveToOrigin(point, this.center);
    const duration = matchMedia("(prefers-reduced-motion)").matches ? 0 : ANIMATION_MILLISECONDS;
    const endTime = performance.now() + duration;
    const advanceFrame = () => {
      const remainingTime = endTime - performance.now();
      if (remainingTime > 0) {
        this.animationFrameId = requestAnimationFrame(advanceFrame);
        this.movePointTo(point, interpolateFromOrigin(startPosition, (remainingTime / duration) ** 2));
      } else {
        this.center = point;
        this.stopAnimation();
      }
    };
    advanceFrame();
  }
}

function showTooltip(view, event) {
  const tooltip = getElement("tooltip");
  const cell = view.findNearestCell(event);
  tooltip.hidden = cell === null;
  if (cell === null) return;
  const lines = view.data.columns.map((column) => `${column.name}: ${formatCellValue(column, cell)}`);
  tooltip.replaceChildren(...[view.data.names[cell], ...lines].map((line) => createTextElement("div", line)));
  const computeOffset = (pointerOffset, tooltipSize, viewportSize) =>
    `${Math.max(0, Math.min(pointerOffset + POINTER_TOLERANCE_PIXELS, viewportSize - tooltipSize))}px`;
  tooltip.style.left = computeOffset(event.clientX, tooltip.offsetWidth, innerWidth);
  tooltip.style.top = computeOffset(event.clientY, tooltip.offsetHeight, innerHeight);
}

function addPointerHandlers(view) {
  const { canvas } = view;
  const isNear = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) < POINTER_TOLERANCE_PIXELS;
  let activePress = null;
  let lastTap = null;

  function centerOnPointer(event) {
    const cell = view.findNearestCell(event);
    const point = cell === null ? view.getPointerPoint(event) : view.getCellPoint(cell);
    getElement("tooltip").hidden = true;
    if (point && computeGap(point) > 0) view.animateCenterTo(point);
  }

  // Not every browser fires `dblclick` for a double tap, and touch input has no hover.
  function handleTap(event) {
    const isDoubleTap =
      lastTap && isNear(event, lastTap) && event.timeStamp - lastTap.timeStamp < DOUBLE_TAP_MILLISECONDS;
    lastTap = isDoubleTap ? null : event;
    if (isDoubleTap) centerOnPointer(event);
    else showTooltip(view, event);
  }

  let pointerType = "";
  canvas.onpointerdown = (event) => {
    if (!event.isPrimary || event.button !== 0) return;
    view.stopAnimation();
    pointerType = event.pointerType;
    activePress = { event, point: view.getPointerPoint(event) };
    getElement("tooltip").hidden = true;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!event.isPrimary) return;
    if (!activePress) showTooltip(view, event);
    else if (activePress.point) view.movePointTo(activePress.point, view.getViewPosition(event));
  };
  canvas.onpointerup = (event) => {
    if (!event.isPrimary || !activePress) return;
    if (pointerType === "touch" && isNear(event, activePress.event)) handleTap(event);
    activePress = null;
  };
  canvas.onpointercancel = () => (activePress = null);
  canvas.onpointerleave = (event) => {
    if (event.pointerType !== "touch") getElement("tooltip").hidden = true;
  };
  canvas.ondblclick = (event) => {
    if (pointerType !== "touch") centerOnPointer(event);
  };
}

function setStatus(text) {
  getElement("status").textContent = text;
  getElement("status").hidden = !text;
}

function initializePage(data) {
  const view = new DiskView(data);
  if (data.title) document.title = data.title;
  getElement("title").textContent = data.title;
  getElement("title").hidden = !data.title;
  getElement("summary").textContent = data.summary;
  getElement("center").hidden = !data.isPlanar;
  getElement("color").append(...data.columns.map((column) => createTextElement("option", column.name)));
  getElement("color").hidden = data.columns.length === 0;
  getElement("color").onchange = (event) => view.selectColumn(event.target.selectedIndex);
  getElement("model").value = "poincare"; // a browser may restore the previous selection on reload
  getElement("model").onchange = (event) => view.selectModel(event.target.value);
  getElement("reset").onclick = () => view.animateCenterTo(data.initialCenter);
  addPointerHandlers(view);
  new ResizeObserver(() => view.requestRedraw()).observe(view.canvas);
  view.canvas.addEventListener("webglcontextlost", (event) => {
    event.preventDefault();
    setStatus("The browser discarded this plot's WebGL context. Close other interactive plots, and reload the page.");
  });
  view.canvas.addEventListener("webglcontextrestored", () => {
    view.restoreRenderer();
    setStatus("");
  });
  setStatus("");
}

readData(getElement("data").textContent)
  .then(initializePage)
  .catch((error) => setStatus(`The embedding cannot be drawn. ${error.message}`));
