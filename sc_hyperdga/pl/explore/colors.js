// Colours the cells by a column, and builds its legend. A column has `groups` if categorical, else `vmin` and `vmax`.

const MUTED_COLOR = "#dcdcdc";
const DEFAULT_COLOR = "#4c72b0";

// Longer legends make the page unresponsive. The tooltip still shows the name of any group.
const MAX_LEGEND_ROWS = 1000;

// Text from the data is inserted only through `textContent`, so it is never parsed as HTML.
function createTextElement(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function formatNumber(value) {
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(4)));
}

function formatCellValue(column, cell) {
  const value = column.values[cell];
  if (Number.isNaN(value)) return "NA";
  return column.groups ? column.groups[value] : formatNumber(value);
}

// Returns the index of the colour of `cell` in `column.colors`, or -1 if the cell is muted.
function getColorIndex(column, isolatedGroups, cell) {
  if (!column) return 0;
  const value = column.values[cell];
  if (Number.isNaN(value) || column.muted?.[cell]) return -1;
  if (column.groups) return isolatedGroups.size === 0 || isolatedGroups.has(value) ? value : -1;
  const fraction = (value - column.vmin) / (column.vmax - column.vmin || 1);
  return Math.round(Math.min(Math.max(fraction, 0), 1) * (column.colors.length - 1));
}

// Returns the z-order: muted cells at the bottom, and the highest values (absolute, in a centred scale) on top.
function getDrawLayer(column, colorIndex) {
  if (colorIndex < 0) return 0;
  if (!column || column.groups) return 1;
  return 1 + (column.isCentered ? Math.abs(2 * colorIndex - (column.colors.length - 1)) : colorIndex);
}

// Returns a deterministic permutation of the cell indices, so that the last group does not occlude the others.
function permuteCells(cellCount) {
  const cells = new Uint32Array(cellCount);
  let state = 1;
  for (let k = 0; k < cellCount; k++) {
    state = (state * 48271) % (2 ** 31 - 1); // Lehmer's generator
    const swapIndex = state % (k + 1);
    cells[k] = cells[swapIndex];
    cells[swapIndex] = k;
  }
  return cells;
}

function computeCellColors(column, isolatedGroups, cellCount) {
  const toBytes = (hex) => [1, 3, 5].map((offset) => parseInt(hex.slice(offset, offset + 2), 16)).concat(255);
  const palette = [MUTED_COLOR, ...(column ? column.colors : [DEFAULT_COLOR])].map(toBytes);
  const colors = new Uint8Array(4 * cellCount);
  const layers = [];
  for (const cell of permuteCells(cellCount)) {
    const colorIndex = getColorIndex(column, isolatedGroups, cell);
    colors.set(palette[colorIndex + 1], 4 * cell);
    (layers[getDrawLayer(column, colorIndex)] ??= []).push(cell);
  }
  return { colors, drawOrder: new Uint32Array(layers.flat()) };
}

function buildGroupLegend(column, onToggle) {
  const rows = column.groups.slice(0, MAX_LEGEND_ROWS).map((name, group) => {
    const swatch = createTextElement("span", "", "swatch");
    swatch.style.background = column.colors[group];
    const row = createTextElement("button");
    row.append(
      swatch,
      createTextElement("span", name, "group-name"),
      createTextElement("span", column.groupSizes[group].toLocaleString("en"), "group-size"),
    );
    row.setAttribute("aria-pressed", false);
    row.onclick = () => row.setAttribute("aria-pressed", onToggle(group));
    return row;
  });
  const omittedCount = column.groups.length - rows.length;
  return omittedCount ? [...rows, createTextElement("p", `and ${omittedCount.toLocaleString("en")} more`)] : rows;
}

function buildColorbar(column) {
  const gradient = createTextElement("div", "", "colorbar");
  gradient.style.background = `linear-gradient(to right, ${column.colors.join()})`;
  const tickLabels = createTextElement("div", "", "tick-labels");
  const ticks = column.isCentered ? [column.vmin, 0, column.vmax] : [column.vmin, column.vmax];
  tickLabels.append(...ticks.map((tick) => createTextElement("span", formatNumber(tick))));
  return [gradient, tickLabels, createTextElement("p", column.caption)];
}
