"use strict";
// Everything shown here was written by a model or a user, so it is only ever set as textContent.
const byId = (id) => document.getElementById(id);
const policies = JSON.parse(byId("episodes")?.textContent ?? "[]");
let view; // the policy, the episode and the proposal's place, from which everything in the viewer is set

function make(tag, text, className = "") {
  const node = document.createElement(tag);
  node.textContent = text;
  node.className = className;
  return node;
}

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
  const unseen = word && numbers[1].textContent === numbers[2].textContent;
  row.append(make("td", element), ...numbers, unseen ? make("td", `barely ${word}`) : make("td", word, word));
  return row;
}

function shape(tag, attributes, text = "") {
  const node = document.createElementNS(byId("diagram").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function drawGrid(step) {
  const diagram = new Map(Object.entries(view.policy?.diagrams ?? {})).get(view.episode?.network);
  byId("grid").hidden = !(diagram && step);
  if (byId("grid").hidden) return;
  const open = new Set(view.episode.open);
  // By the id in an element's name. Of several with one id, a violated one decides.
  const marks = new Map();
  for (const [element, , before, after] of step.severities) {
    const id = element.slice(element.indexOf("/") + 1);
    if (after || (before && !marks.has(id))) marks.set(id, after ? "violated" : "mended");
  }
  const at = (x, y) => [50 + 860 * x, 300 - 270 * y];
  const few = diagram.buses.length <= 60;
  const named = (node, name) => (node.append(shape("title", {}, name)), node);
  const branches = diagram.branches.map(([name, ends]) => {
    const kind = open.has(name) ? "open" : (marks.get(name) ?? "");
    return named(shape("polyline", { points: ends.map((end) => at(...end)).join(" "), class: kind }), name);
  });
  const buses = diagram.buses.flatMap(([name, ...place]) => {
    const [x, y] = at(...place);
    const dot = shape("circle", { cx: x, cy: y, r: few ? 6 : 3, class: marks.get(name) ?? "" });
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

function showStep() {
  const { policy, episode, place } = view;
  const count = episode?.steps.length ?? 0;
  const step = episode?.steps[place];
  byId("previous").disabled = place === 0;
  byId("next").disabled = place >= count - 1;
  document.querySelector(".panes").style.visibility = step ? "" : "hidden";
  const absent = episode ? "No proposals" : `This report has no such ${policy ? "episode" : "policy"}. Choose another.`;
  byId("position").textContent = step ? `Proposal ${place + 1} of ${count}: ${step.status}` : absent;
  drawGrid(step);
  if (!step) return;
  const messages = step.prompt.flatMap(([role, text]) => [make("p", role, "note"), make("pre", text)]);
  byId("prompt").replaceChildren(...(messages.length ? messages : [make("p", "None: found by search.", "note")]));
  byId("completion").textContent = step.completion;
  byId("call").textContent = step.call ?? "none: the text is not a call";
  byId("verdict").textContent = step.stall ? "safe, but with next to no effect" : step.verdict;
  byId("verdict").className = step.stall ? "stall" : step.verdict;
  byId("reason").textContent = step.reason;
  byId("severities").replaceChildren(...step.severities.map(severityRow));
}

// An address holds names and not places, so it survives a report that is written again with more in it.
function addressOf(policy, episode, place = 0) {
  // The audit has several episodes of one scenario, which their outcomes tell apart.
  const twins = policy.episodes.filter((other) => other.scenario === episode?.scenario).length > 1;
  const names = { policy: policy.label, episode: episode?.scenario ?? "", ...(twins && { outcome: episode.outcome }) };
  return `#${new URLSearchParams({ ...names, proposal: place + 1 })}`;
}

function show(address) {
  const wanted = new URLSearchParams(address.slice(1));
  const policy = policies.find(({ label }) => label === wanted.get("policy"));
  const episodes = policy?.episodes ?? [];
  const fits = (key, value) => !wanted.has(key) || wanted.get(key) === value;
  const episode = episodes.find(({ scenario, outcome }) => fits("episode", scenario) && fits("outcome", outcome));
  const place = Math.max(0, Math.min(episode?.steps.length ?? 0, parseInt(wanted.get("proposal")) || 1) - 1);
  const mixed = episodes.some(({ network }) => network !== episodes[0].network);
  const title = (e) => `${e.scenario}${mixed ? ` on ${e.network}` : ""}: ${e.outcome}${e.failure ? `, ${e.failure}` : ""}`;
  if (policy !== view?.policy) byId("episode").replaceChildren(...episodes.map((e) => make("option", title(e))));
  byId("policy").selectedIndex = policies.indexOf(policy);
  byId("episode").selectedIndex = episodes.indexOf(episode);
  view = { policy, episode, place, address };
  showStep();
}

function go(policy, episode, place) {
  show(addressOf(policy, episode, place));
  history.replaceState(view.address, "", view.address);
}

function move(by) {
  if (view.episode?.steps[view.place + by]) go(view.policy, view.episode, view.place + by);
}

// A link to a heading takes over the address, so the history's entry remembers the episode too.
function followAddress() {
  const named = new URLSearchParams(location.hash.slice(1)).has("policy");
  show(named ? location.hash : (history.state ?? view?.address ?? addressOf(policies[0], policies[0].episodes[0])));
  if (named && history.state !== location.hash) byId("viewer").scrollIntoView();
  history.replaceState(view.address, "");
}

function onScreen(node) {
  const { top, bottom } = node.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

// An arrow key never changes what the reader cannot see, and scrolls a table that is cut off.
document.addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!by || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || event.target.closest("select")) return;
  const cut = [...document.querySelectorAll(".scroll")].filter((box) => box.scrollWidth > box.clientWidth && onScreen(box));
  const chosen = cut.find((box) => box.contains(event.target));
  const box = chosen ?? cut.find((box) => box.matches(":hover")) ?? cut[0];
  const inViewer = (node) => byId("viewer").contains(node);
  if (view && !chosen && onScreen(byId("stepper")) && (inViewer(event.target) || cut.every(inViewer))) move(by);
  else if (box) box.scrollBy(60 * by, 0);
  else return;
  event.preventDefault();
});

if (policies.length) {
  const label = (p) => (p.total === null ? p.label : `${p.label} (${p.episodes.length} of ${p.total} episodes)`);
  byId("policy").append(...policies.map((policy) => make("option", label(policy))));
  byId("policy").addEventListener("change", ({ target }) => {
    const policy = policies[target.selectedIndex];
    go(policy, policy.episodes[0]);
  });
  byId("episode").addEventListener("change", ({ target }) => go(view.policy, view.policy.episodes[target.selectedIndex]));
  byId("previous").addEventListener("click", () => move(-1));
  byId("next").addEventListener("click", () => move(1));
  addEventListener("popstate", followAddress);
  for (const link of document.querySelectorAll("a[data-source]")) {
    link.addEventListener("click", () => byId("viewer").scrollIntoView()); // even if its address is the page's already
  }
  followAddress();
}
