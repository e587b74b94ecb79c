// What a profile adds to the page: a table that sorts, a roofline plot, and a heat map of the plan.

const PLOT = { width: 440, height: 300, left: 46, right: 430, top: 10, bottom: 264 };
const ADVICE = {
  standalone_cast: "Casts that stand alone", in_floats: "Products that stayed in floats",
  fallback: "Convolutions that fell back", not_compiled: "Loops that were not compiled",
  copy: "Copies", unfused: "Ops that were not fused", headroom: "Work with headroom",
  product: "Products", between: "Between kernels",
};

const whole = () => profile.summary.kernel_seconds + profile.summary.between_seconds;
const percent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
const giga = (value) => scaled(value / 1e9, Infinity, [""]).trim();
const dumped = (row) => plans[row.plan].kernels.get(row.id);
// From 0 to 1. By its root, so that kernels a tenth as slow as the slowest still show.
const heatOf = (row) => Math.sqrt(row.seconds / profile.kernels[0].seconds);
const heatColor = (heat, palest) => `hsl(${55 - 50 * heat} 95% ${palest - (palest - 70) * heat}%)`;

function goToKernel(row) {
  if (plans[row.plan].report !== report) showPlan(row.plan);
  select(dumped(row));
}

// The table

// A title, a row's value, and for a number the way to write it.
const COLUMNS = [
  ["Name", (row) => row.name],
  ["Op", (row) => row.op],
  ["Plan", (row) => row.plan, String],
  ["Kernels", (row) => row.kernels, String],
  ["Time", (row) => row.seconds, time],
  ["Share", (row) => row.seconds / whole(), percent],
  ["Moves", (row) => row.bytes, size],
  ["GFLOP/s", (row) => row.arithmetic / row.seconds, giga],
  ["GB/s", (row) => row.bytes / row.seconds, giga],
  ["Of limit", (row) => row.least_seconds / row.seconds, percent],
  ["Limit", (row) => row.bound],
];
const order = { column: COLUMNS[4], descending: true };

function makeRow(row, columns) {
  const line = document.createElement("tr");
  add(add(add(line, "td"), "plan" in row ? "button" : "span", "name"), "bdi", "", row.name).dir = "ltr";
  for (const [, value, write] of columns.slice(1))
    add(line, "td", write ? "number" : "", (write ?? String)(value(row)));
  line.title = plain(row.name);
  line.style.setProperty("--heat", "plan" in row ? heatColor(heatOf(row), 92) : "transparent");
  if ("plan" in row) line.onclick = () => goToKernel(row);
  return line;
}

function fillTable() {
  const rows = profile[byId("grouping").value], terms = searchTerms();
  const columns = COLUMNS.filter(([title, value]) =>
    value(rows[0]) !== undefined && (title !== "Plan" || plans.length > 1));
  if (!columns.includes(order.column)) Object.assign(order, { column: COLUMNS[4], descending: true });
  const [head, body] = byId("table").children, key = order.column[1];
  head.replaceChildren();
  const titles = add(head, "tr");
  for (const column of columns) {
    const cell = add(titles, "th", column[2] ? "number" : "");
    if (column === order.column) cell.ariaSort = order.descending ? "descending" : "ascending";
    add(cell, "button", "", column[0]).onclick = () => {
      order.descending = column === order.column ? !order.descending : Boolean(column[2]);
      order.column = column;
      fillTable();
    };
  }
  const byText = new Intl.Collator("en", { numeric: true }).compare;
  const compare = (a, b) => (order.column[2] ? key(a) - key(b) : byText(key(a), key(b)));
  const shown = rows.filter((row) => {
    const words = plain([row.name, row.op, row.bound, ...row.names ?? []].join(" ")).toLowerCase();
    return terms.every((term) => words.includes(term));
  }).sort((a, b) => (order.descending ? compare(b, a) : compare(a, b)));
  body.replaceChildren();
  for (const row of shown) body.append(row.line ??= makeRow(row, columns));
}

// The roofline

// The logarithmic axis, from one power of ten to another, that holds these values.
function axisFor(values, from, to) {
  const logs = values.map(Math.log10);
  const low = Math.floor(logs.reduce((a, b) => Math.min(a, b)));
  const high = Math.floor(logs.reduce((a, b) => Math.max(a, b))) + 1;
  const step = Math.ceil((high - low) / 7);
  const ticks = Array.from({ length: Math.floor((high - low) / step) + 1 }, (_, i) => low + i * step);
  return {
    least: 10 ** low, most: 10 ** high, ticks: ticks.map((power) => Number(`1e${power}`)),
    at: (value) => from + (to - from) * (Math.log10(value) - low) / (high - low),
  };
}

function drawRoofline() {
  const { limits } = profile, { left, right, top, bottom } = PLOT;
  const rows = profile.kernels.filter((row) => row.arithmetic > 0 && row.bytes > 0);
  const roofs = ["f32", "int8", "bf16", "f64"].filter((kind) =>
    kind === "f32" || rows.some((row) => row.bound === kind));
  const highest = Math.max(...roofs.map((kind) => limits[kind]));
  const x = axisFor([limits.f32 / limits.cache, highest / limits.memory,
    ...rows.map((row) => row.arithmetic / row.bytes)], left, right);
  // Kernels that take next to no time would stretch the axis, so they may sit on its floor.
  const rate = (row) => row.arithmetic / row.seconds / 1e9;
  const y = axisFor([1.5 * highest / 1e9, limits.f32 / 1e11,
    ...rows.filter((row) => row.seconds > whole() / 1000).map(rate)], bottom, top);
  const plot = addShape(byId("roofline"), "svg", {
    viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": "Roofline plot" });
  const line = (kind, x1, y1, x2, y2) => addShape(plot, "line", { class: kind, x1, y1, x2, y2 });
  const label = (text, atX, atY, anchor, turn = 0) => {
    addShape(plot, "text", { transform: `translate(${atX} ${atY}) rotate(${turn})`,
      "text-anchor": anchor }).textContent = text;
  };
  for (const tick of x.ticks) {
    line("grid", x.at(tick), top, x.at(tick), bottom);
    label(tick, x.at(tick), bottom + 14, tick === x.most ? "end" : "middle");
  }
  for (const tick of y.ticks) {
    line("grid", left, y.at(tick), right, y.at(tick));
    label(tick, left - 4, y.at(tick) + 4, "end");
  }
  label("operations for each byte", (left + right) / 2, PLOT.height - 5, "middle");
  label("GFLOP/s", 11, (top + bottom) / 2, "middle", -90);
  for (const kind of roofs) {
    const level = y.at(limits[kind] / 1e9);
    line("roof", x.at(Math.max(limits[kind] / limits.cache, x.least)), level, right, level);
    label(`${kind}, ${giga(limits[kind])} GFLOP/s`, right - 2, level - 4, "end");
  }
  for (const kind of ["cache", "memory"]) {
    const slope = limits[kind] / 1e9, start = Math.max(x.least, y.least / slope);
    const [x1, y1] = [x.at(start), y.at(start * slope)];
    const [x2, y2] = [x.at(highest / limits[kind]), y.at(highest / 1e9)];
    const turn = Math.atan2(y2 - y1, x2 - x1) * 180 / Math.PI;
    line(`roof ${kind}`, x1, y1, x2, y2);
    label(`${kind}, ${giga(limits[kind])} GB/s`, x1 + 6, y1 + 6 * (y2 - y1) / (x2 - x1) - 5, "start", turn);
  }
  for (const row of [...rows].reverse()) {
    row.dot = addShape(plot, "circle", {
      cx: x.at(row.arithmetic / row.bytes), cy: Math.min(bottom, Math.max(top, y.at(rate(row)))),
      r: 2 + 5 * heatOf(row), fill: heatColor(heatOf(row), 75) });
    addShape(row.dot, "title", {}).textContent = plain(`${row.name}: ${time(row.seconds)}`);
    row.dot.onclick = () => goToKernel(row);
  }
}

// The heat map

// Tints each kernel and the recorded nodes that it computes, and lists the kernels in a strip.
function paintHeat() {
  const strip = byId("strip"), heats = new Map();
  strip.replaceChildren();
  for (const kernel of report.kernels.filter((each) => each.row && each.element)) {
    const heat = heatOf(kernel.row);
    kernel.element.parentNode.style.setProperty("--heat", heatColor(heat, 97));
    const band = add(strip, "div");
    band.style.setProperty("--heat", heatColor(heat, 97));
    band.title = plain(`${kernel.row.name}: ${time(kernel.seconds)}`);
    band.onclick = () => select(kernel);
    for (const id of kernel.boxes.flatMap((box) => box.members.map(recordedId)))
      heats.set(id, Math.max(heat, heats.get(id) ?? 0));
  }
  for (const box of picture.recorded) {
    const found = box.nodes.filter((id) => heats.has(id)).map((id) => heats.get(id));
    if (found.length) box.element.style.setProperty("--heat", heatColor(Math.max(...found), 97));
  }
}

// The panel

function markKernel({ row }) {
  for (const element of [row.line, row.dot]) element?.classList.add("selected");
  row.line?.scrollIntoView({ block: "nearest" });
}

function explainSpeed(panel, { row }) {
  const calls = row.calls >= 1.5 ? `, in ${Math.round(row.calls)} calls` : "";
  add(panel, "p", "", `${percent(row.seconds / whole())} of the run${calls}, at ` +
    `${giga(row.arithmetic / row.seconds)} GFLOP/s and ${giga(row.bytes / row.seconds)} GB/s: ` +
    `${percent(row.least_seconds / row.seconds)} of the ${row.bound} limit`);
}

function addAdvice(panel) {
  if (profile.advice.length) add(panel, "h3", "", "What to do");
  for (const finding of profile.advice) {
    const entry = add(panel, "div", "entry advice");
    add(add(entry, "p"), "b", "",
      `${ADVICE[finding.kind]}: ${time(finding.seconds)}, ${percent(finding.seconds / whole())}`);
    add(entry, "p", "", `Because ${finding.why}. ${finding.remedy ?? ""}`);
    for (const row of finding.kernels.slice(0, 3).map((rank) => profile.kernels[rank]))
      add(add(entry, "p"), "button", "", row.name).onclick = () => goToKernel(row);
    if (finding.kernels.length > 3) add(entry, "small", "", `and ${finding.kernels.length - 3} more`);
  }
}

// Returns the plan to show first.
function startProfile() {
  const { summary } = profile, chooser = byId("plan");
  document.body.classList.add("profiled");
  for (const row of profile.kernels) Object.assign(dumped(row), { row, seconds: row.seconds });
  for (const { id, seconds, shapes_vary: vary } of profile.plans) {
    plans[id].report.summary.seconds = seconds;
    add(chooser, "option", "", `plan ${id}, ${percent(seconds / whole())}${vary ? ", shapes vary" : ""}`);
  }
  chooser.hidden = plans.length === 1;
  chooser.onchange = () => showPlan(chooser.selectedIndex);
  byId("run-costs").textContent = `a run takes ${time(summary.seconds)}; a timed one has ` +
    `${time(summary.kernel_seconds)} in kernels and ${time(summary.between_seconds)} between them`;
  byId("grouping").onchange = fillTable;
  fillTable();
  drawRoofline();
  return profile.kernels[0].plan;
}
