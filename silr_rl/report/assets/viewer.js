"use strict";
// Everything shown here was written by a model or a user, so it is only ever set as textContent.
const byId = (id) => document.getElementById(id);
const policies = JSON.parse(byId("episodes").textContent);
let place = 0;

function make(tag, text, className = "") {
  const node = document.createElement(tag);
  node.textContent = text;
  node.className = className;
  return node;
}

const episodes = () => policies[byId("policy").selectedIndex].episodes;
const steps = () => episodes()[byId("episode").selectedIndex]?.steps ?? [];

function change(before, after) {
  if (Math.abs(after - before) <= 1e-9) return "";
  if (before === 0) return "new";
  if (after === 0) return "cleared";
  return after > before ? "worse" : "better";
}

function severityRow([element, ...severities]) {
  const row = document.createElement("tr");
  const word = change(severities[1], severities[2]);
  const numbers = severities.map((sigma) => make("td", String(Number(sigma.toPrecision(4))), "number"));
  row.append(make("td", element), ...numbers, make("td", word, word));
  return row;
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS(byId("diagram").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function drawGrid(step) {
  const { diagram } = policies[byId("policy").selectedIndex];
  byId("grid").hidden = !(diagram && step);
  if (byId("grid").hidden) return;
  const open = new Set(episodes()[byId("episode").selectedIndex].open);
  const marks = new Map(step.severities.map(([name, , before, after]) => [name, after ? "violated" : before ? "mended" : ""]));
  const at = (x, y) => [50 + 860 * x, 300 - 270 * y];
  const few = diagram.buses.length <= 60;
  const named = (node, name) => (node.append(shape("title", {}, name)), node);
  const branches = diagram.branches.map(([name, ends]) => {
    const kind = open.has(name) ? "open" : (marks.get(`loading/${name}`) ?? "");
    return named(shape("polyline", { points: ends.map((end) => at(...end)).join(" "), class: kind }), name);
  });
  const buses = diagram.buses.flatMap(([name, ...place]) => {
    const [x, y] = at(...place);
    const dot = shape("circle", { cx: x, cy: y, r: few ? 6 : 3, class: marks.get(`voltage/${name}`) ?? "" });
    return [named(dot, `bus ${name}`), ...(few ? [shape("text", { x, y: y - 10 }, name)] : [])];
  });
  const stacked = new Map();
  const devices = diagram.devices.slice(0, diagram.devices.length <= 20 ? undefined : 1).map(([name, ...place]) => {
    const [x, y] = at(...place);
    stacked.set(`${place}`, (stacked.get(`${place}`) ?? 0) + 1);
    return shape("text", { x, y: y + 7 + 13 * stacked.get(`${place}`), class: "device" }, name);
  });
  byId("diagram").replaceChildren(...branches, ...buses, ...devices);
}

function showStep(wanted) {
  const count = steps().length;
  place = Math.max(0, Math.min(count - 1, wanted));
  const step = steps()[place];
  byId("previous").disabled = place === 0;
  byId("next").disabled = place >= count - 1;
  document.querySelector(".panes").style.visibility = step ? "" : "hidden";
  byId("position").textContent = step ? `Proposal ${place + 1} of ${count}: ${step.status}` : "No proposals";
  drawGrid(step);
  if (!step) return;
  const messages = step.prompt.flatMap(([role, text]) => [make("p", role, "note"), make("pre", text)]);
  byId("prompt").replaceChildren(...(messages.length ? messages : [make("p", "None: found by search.", "note")]));
  byId("completion").textContent = step.completion;
  byId("call").textContent = step.call ?? "none: the text is not a call";
  byId("verdict").textContent = byId("verdict").className = step.verdict;
  byId("reason").textContent = step.reason;
  byId("severities").replaceChildren(...step.severities.map(severityRow));
}

function showPolicy() {
  const title = (e) => `${e.scenario}: ${e.outcome}${e.failure ? `, ${e.failure}` : ""}`;
  byId("episode").replaceChildren(...episodes().map((e) => make("option", title(e))));
  showStep(0);
}

byId("policy").append(...policies.map((policy) => make("option", policy.label)));
byId("policy").addEventListener("change", showPolicy);
byId("episode").addEventListener("change", () => showStep(0));
byId("previous").addEventListener("click", () => showStep(place - 1));
byId("next").addEventListener("click", () => showStep(place + 1));
for (const link of document.querySelectorAll("a[data-source]")) {
  link.addEventListener("click", () => {
    byId("policy").selectedIndex = policies.findIndex((policy) => policy.source === link.dataset.source);
    showPolicy();
    byId("episode").selectedIndex = episodes().findIndex((e) => e.scenario === link.textContent);
    showStep(0);
  });
}
document.addEventListener("keydown", (event) => {
  const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (move && event.target.tagName !== "SELECT") showStep(place + move);
});
showPolicy();
