// Draws dump/picture.h's boxes in two columns, a row each, with the edges in lanes beside them.
// Names reach the page as text nodes alone, never as markup.
"use strict";

const LANE_WIDTH = 12, WIDEST_GUTTER = 140, HUES = [215, 260, 170, 330, 85];
const DISRUPTIVE = /[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]/g;

const byId = (id) => document.getElementById(id);
const indexed = (entries) => new Map(entries.map((entry) => [entry.id, entry]));
const plans = JSON.parse(byId("plans").textContent);
const profile = JSON.parse(byId("profile").textContent); // Or null. profile.js shows it.
for (const plan of plans) plan.kernels = indexed(plan.report.kernels);
let report, picture, nodes, casts, kernels, widened; // Of the plan that is shown.
let targets; // What can be found and clicked: every box and every kernel.

// Words

// Spells out the same characters as the text format does.
function plain(text) {
  return text.replace(DISRUPTIVE, (character) => {
    const hex = character.charCodeAt(0).toString(16);
    return character < "\x80" ? "\\x" + hex.padStart(2, "0") : "\\u" + hex.padStart(4, "0");
  });
}

function scaled(value, step, units) {
  let power = 0;
  for (; value >= step && power < units.length - 1; power++) value /= step;
  return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${units[power]}`;
}

const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const time = (seconds) => scaled(seconds * 1e6, 1000, ["us", "ms", "s"]);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const timeOf = (entry) => ("seconds" in entry ? ` in ${time(entry.seconds)}` : "");
const kernelTitle = (k) => `${k.kind} kernel, moves ${size(k.bytes)}${timeOf(k)}`;
const recordedId = (node) => node.recorded ?? node.id;

function costs(entry) {
  return `${counted(entry.kernels, "kernel")}, ${size(entry.bytes_moved)} moved${timeOf(entry)}, ` +
    `${size(entry.peak_memory_bytes)} at the peak`;
}

function definition(node) {
  const operands = node.operands.length ? `(${node.operands.join(", ")})` : "";
  return `${node.dtype}[${node.shape}] = ${node.op}${operands} ${node.detail ?? node.value ?? ""}`;
}

const castOf = (node) => (node.op === "cast" ? casts.get(recordedId(node)) : undefined);

function reasons(node) {
  const cast = castOf(node), found = [];
  if (cast) found.push(`${cast.from} to ${cast.to}, ${cast.fate}: ${cast.why}`);
  if (cast && "kernel" in cast)
    found.push(`Costs ${size(cast.bytes)}; alone it would move ${size(cast.bytes_alone)}`);
  if (!cast && node.removed) found.push(`Gone: ${node.removed.why}`);
  if (node.in_floats) found.push(`In floats: ${node.in_floats.why}`);
  if (node.stored) found.push(`Stored: ${node.stored.why}`);
  if (widened.has(recordedId(node))) found.push("Wide precision carries it as f32");
  return found;
}

// Elements

function add(parent, tag, className = "", text = "") {
  const element = parent.appendChild(document.createElement(tag));
  if (className) element.className = className;
  element.textContent = plain(text);
  return element;
}

function addShape(parent, tag, attributes) {
  const shape = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  return shape;
}

function addTarget(target, words) {
  target.words = plain(words.join(" ")).toLowerCase();
  target.element.onclick = () => select(target);
  targets.push(target);
}

function addKernel(pane, kernel) {
  const cluster = add(pane, "div", "kernel");
  cluster.style.setProperty("--hue", HUES[kernel.id % HUES.length]);
  kernel.element = add(cluster, "button", "heading");
  add(kernel.element, "b", "", kernelTitle(kernel));
  add(kernel.element, "small", "", `ends: ${kernel.why.split(" (")[0]}`);
  Object.assign(kernel, { side: "planned", boxes: [] });
  addTarget(kernel, [kernel.kind, "kernel", kernel.executor, kernel.reason, kernel.why.split(" (")[0]]);
  return cluster;
}

function addBox(parent, side, box) {
  const members = box.nodes.map((id) => nodes[side].get(id));
  const constants = box.constants.map((id) => nodes[side].get(id));
  const fates = members.map(castOf).filter(Boolean).map((cast) => cast.fate);
  const remark = fates.includes(box.tone) || box.tone === "gone" ? `, ${box.tone}` :
    fates.includes("standalone") ? ", standalone" : "";
  const element = add(parent, "button", `box ${box.tone}${box.output ? " output" : ""}`);
  add(add(element, "b"), "bdi", "", box.label).dir = "ltr";
  add(element, "small", "", `${box.type} = ${box.work}${remark}`);
  Object.assign(box, { element, side, members, constants, edges: [] });
  addTarget(box, [box.type, box.work, ...fates, ...constants.map((node) => node.name),
    ...members.flatMap((node) => [node.name, node.op, node.removed?.reason ?? ""])]);
}

// A value keeps a lane from its box to its last reader, and takes over an operand's if that is free.
function assignLanes(boxes) {
  const busyUntil = [];
  boxes.forEach((box, row) => {
    box.lastRead = row;
    for (const from of box.from) boxes[from].lastRead = row;
  });
  boxes.forEach((box, row) => {
    const free = busyUntil.findIndex((until) => until <= row);
    box.lane = free < 0 ? busyUntil.length : free;
    busyUntil[box.lane] = box.lastRead;
  });
  return busyUntil.length;
}

function drawEdges(side) {
  const pane = byId(side), boxes = picture[side], lanes = assignLanes(boxes);
  const step = Math.min(LANE_WIDTH, WIDEST_GUTTER / lanes), gutter = lanes * step + 14;
  pane.querySelector("svg")?.remove();
  pane.style.setProperty("--gutter", `${gutter}px`);
  for (const box of boxes) {
    box.x = gutter - 10 - box.lane * step;
    box.y = box.element.offsetTop + box.element.offsetHeight / 2;
    box.edges = [];
  }
  const canvas = addShape(pane, "svg", { width: gutter + 6, height: (boxes.at(-1)?.y ?? 0) + 8 });
  for (const box of boxes)
    for (const source of box.from.map((from) => boxes[from])) {
      const edge = addShape(canvas, "path", {
        d: `M${source.x} ${source.y}V${box.y - 18}Q${source.x} ${box.y} ${box.x} ${box.y}`,
        class: "kernel" in box && box.kernel === source.kernel ? "" : "memory",
      });
      box.edges.push(edge);
      source.edges.push(edge);
    }
  for (const box of boxes) addShape(canvas, "circle", { cx: box.x, cy: box.y, r: 3.5 });
}

// A kernel's heading wraps, so the rows move when the width changes.
const resizing = new ResizeObserver((changes) => changes.forEach(({ target }) => drawEdges(target.id)));

function drawSide(side) {
  const pane = byId(side);
  let cluster;
  pane.replaceChildren();
  for (const box of picture[side]) {
    const kernel = kernels.get(box.kernel);
    if (kernel && !kernel.element) cluster = addKernel(pane, kernel);
    kernel?.boxes.push(box);
    addBox(kernel ? cluster : pane, side, box);
  }
  resizing.unobserve(pane);
  resizing.observe(pane, { box: "border-box" });
}

// The reason

function addLink(parent, text, target) {
  add(parent, "button", "", text).onclick = () => select(target);
}

// The panel's heading gives the path, so the names under it need not repeat it.
function explainNode(panel, node) {
  const path = node.label.slice(0, node.label.lastIndexOf("/") + 1);
  const brief = (text) => (path.length > 1 ? text.replaceAll(path, "") : text);
  const entry = add(panel, "div", `entry ${castOf(node)?.fate ?? ""}`);
  add(add(entry, "p"), "b", "", brief(node.name));
  add(entry, "code", "", brief(definition(node)));
  for (const reason of reasons(node)) add(entry, "p", "", brief(reason));
}

function explainKernel(panel, kernel) {
  add(panel, "h3", "", `Kernel ${kernel.row?.name ?? kernel.name}`);
  add(panel, "p", "", `${kernelTitle(kernel)}, ${kernel.executor}`);
  if (kernel.row) explainSpeed(panel, kernel);
  add(panel, "p", "", `Ops: ${kernel.ops.join(", ")}`);
  add(add(panel, "p"), "b", "", `It ends here because ${kernel.why}`);
  for (const loop of kernel.loops) {
    if (loop.fallback) add(panel, "p", "", `Not compiled: ${loop.fallback}`);
    for (const listing of [loop.ir, loop.assembly].filter(Boolean))
      add(panel, "pre").textContent = listing;
  }
}

function explainBox(panel, box, twins) {
  add(panel, "h3", "", box.label);
  for (const id of new Set((box.side === "planned" ? [box] : twins).map((b) => b.kernel))) {
    if (!kernels.has(id)) continue;
    const kernel = kernels.get(id), line = add(panel, "p", "", "Runs in ");
    addLink(line, `this ${kernel.kind} kernel`, kernel);
    add(line, "span", "", `, which ends because ${kernel.why}`);
  }
  for (const node of box.members) explainNode(panel, node);
  const boxes = picture[box.side], row = boxes.indexOf(box);
  const neighbours = [["Reads", box.from.map((from) => boxes[from])],
    ["Read by", boxes.filter((other) => other.from.includes(row))]];
  for (const [role, others] of neighbours)
    for (const other of others) addLink(add(panel, "p", "", `${role} `), other.label, other);
  for (const node of box.constants.filter((constant) => !("value" in constant)))
    add(panel, "p", "", `Reads the constant ${node.name}: ${node.dtype}[${node.shape}]` +
      (node.removed ? `; ${node.removed.why}` : ""));
}

// The boxes on the other side that stand for the same recorded nodes.
function twinsOf(boxes, side) {
  const ids = new Set(boxes.flatMap((box) => box.members.map(recordedId)));
  return picture[side === "planned" ? "recorded" : "planned"].filter((box) =>
    box.members.some((node) => ids.has(recordedId(node))));
}

function select(target) {
  const twins = twinsOf(target.boxes ?? [target], target.side), panel = byId("details");
  for (const element of document.querySelectorAll(".selected")) element.classList.remove("selected");
  for (const { element, edges = [] } of [target, ...twins])
    for (const part of [element, ...edges]) part.classList.add("selected");
  if (target.row) markKernel(target);
  const pane = byId(target.side), top = target.element.offsetTop - pane.scrollTop;
  if (top < 0 || top + target.element.offsetHeight > pane.clientHeight)
    pane.scrollTop = target.element.offsetTop - pane.clientHeight / 2;
  if (twins.length)
    byId(twins[0].side).scrollTop =
      twins[0].element.offsetTop - (target.element.offsetTop - pane.scrollTop);
  panel.replaceChildren();
  if (target.boxes) explainKernel(panel, target);
  else explainBox(panel, target, twins);
  panel.scrollTop = 0;
}

// Search

let matches = [], current = 0;

function goToMatch(index) {
  if (!matches.length) return;
  current = (index + matches.length) % matches.length;
  byId("found").textContent = `${current + 1} of ${matches.length}`;
  select(matches[current]);
}

const searchTerms = () => byId("search").value.toLowerCase().split(" ").filter(Boolean);

function markMatches() {
  const terms = searchTerms();
  const isMatch = (target) => terms.length > 0 && terms.every((term) => target.words.includes(term));
  matches = targets.filter((target) => target.element.classList.toggle("match", isMatch(target)));
  document.body.classList.toggle("searching", terms.length > 0);
  byId("found").textContent = terms.length && !matches.length ? "no match" : "";
}

function search() {
  if (profile) fillTable();
  markMatches();
  goToMatch(0);
}

// The first view

function addRanking(panel, title, entries) {
  if (entries.length) add(panel, "h3", "", title);
  for (const [text, target] of entries) addLink(add(panel, "p"), text, target);
}

function showOverview() {
  const panel = byId("details");
  panel.replaceChildren();
  if (profile) addAdvice(panel);
  add(panel, "h3", "", "Click a node or a kernel for the reason");
  add(panel, "p", "", "Values flow down the lines on the left, and a heavy line goes through " +
    "memory. Constants and shape arithmetic are not drawn. Enter goes to the next match, and " +
    "Escape comes back here.");
  for (const fate of ["eliminated", "fused", "standalone"])
    add(panel, "div", `entry ${fate}`, `${counted(report.summary[`casts_${fate}`], "cast")} ${fate}`);
  addRanking(panel, "Casts that stand alone", picture.recorded
    .filter((box) => box.members.some((node) => castOf(node)?.fate === "standalone"))
    .map((box) => [box.label, box]));
  if (profile) return;
  addRanking(panel, "The costliest kernels", report.kernels.filter((kernel) => kernel.element)
    .sort((a, b) => b.bytes - a.bytes).slice(0, 8)
    .map((kernel) => [`${size(kernel.bytes)}: ${kernel.name}`, kernel]));
}

function showPlan(index) {
  ({ report, picture, kernels } = plans[index]);
  nodes = { recorded: indexed(report.recorded), planned: indexed(report.planned) };
  casts = indexed(report.casts);
  widened = new Set(report.dropped_roundings);
  targets = [];
  for (const kernel of report.kernels) delete kernel.element;
  const { settings, summary } = report;
  byId("plan").selectedIndex = index;
  byId("summary").textContent = `${counted(summary.ops, "op")}, ${counted(summary.casts, "cast")}; ` +
    `fusion ${settings.fusion}, precision ${settings.precision}, ${settings.executor}, ${settings.isa}`;
  byId("note").textContent =
    plain([report.node && `around ${report.node}`, report.note].filter(Boolean).join("; "));
  byId("recorded-costs").textContent = costs(report.unfused);
  byId("planned-costs").textContent = costs(summary);
  drawSide("recorded");
  drawSide("planned");
  if (profile) paintHeat();
  markMatches();
  showOverview();
}

function start() {
  showPlan(profile ? startProfile() : 0);
  if (report.title) document.title = byId("title").textContent = plain(report.title);
  byId("search").oninput = search;
  document.onkeydown = (event) => {
    const isTyping = event.target === byId("search");
    if (event.key === "Enter" && isTyping) goToMatch(current + (event.shiftKey ? -1 : 1));
    if (event.key === "Escape") showOverview();
    if (event.key === "/" && !isTyping) {
      event.preventDefault();
      byId("search").focus();
    }
  };
}
