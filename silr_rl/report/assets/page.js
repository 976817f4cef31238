// Everything shown here was written by a model or a user, so it is only ever set as textContent.
const byId = (id) => document.getElementById(id);
const policies = JSON.parse(byId("episodes")?.textContent ?? "[]");
let view; // the policy, the episode and the proposal's number or 0, from which everything in the viewer is set
let zoom = 1;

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

function unitOf(element) {
  return new Map(Object.entries(view.episode.units ?? {})).get(element.split("/")[0]) ?? "";
}

function severityRow([element, ...severities]) {
  const row = document.createElement("tr");
  const word = change(severities[1], severities[2]);
  const numbers = severities.map((sigma) => make("td", String(Number(sigma.toPrecision(4))), "number"));
  const unseen = word && numbers[1].textContent === numbers[2].textContent;
  row.append(make("td", element), make("td", unitOf(element)), ...numbers, unseen ? make("td", `barely ${word}`) : make("td", word, word));
  return row;
}

// A proposal, or for the number 0 the episode's start, where the page has that.
function momentOf(episode, place) {
  return place ? episode?.steps[place - 1] : episode?.start;
}

function showGrid() {
  const moment = momentOf(view.episode, view.place);
  const diagram = new Map(Object.entries(view.policy?.diagrams ?? {})).get(view.episode?.network);
  byId("grid").hidden = !(diagram && moment);
  if (byId("grid").hidden) return;
  // By the id in an element's name. Of several with one id, a violated one decides.
  const [marks, readings] = [new Map(), new Map(moment.readings)];
  for (const [element, , before, after] of moment.severities) {
    const id = element.slice(element.indexOf("/") + 1);
    const reading = readings.get(element) ?? (after ? `${after.toPrecision(2)} ${unitOf(element)} beyond` : "");
    if (after || (before && !marks.has(id))) marks.set(id, { kind: after ? "violated" : "mended", severity: after || before, reading });
  }
  const caption = moment.applied ? `After ${said(moment)}` : `Not applied. As it would be after ${said(moment)}`;
  byId("moment").textContent = view.place ? caption : "Before the first call";
  byId("picked").textContent = "";
  byId("zoom").textContent = zoom < 4 ? "Enlarge" : "Fit";
  drawGrid(byId("diagram"), diagram, { ...moment, marks }, byId("grid").clientWidth, zoom, (name) => (byId("picked").textContent = name));
}

function said(step) {
  const changes = (step.changes ?? []).map(({ device, text }) => `${device}: ${text}`);
  return changes.join("; ") || (step.call ?? "a text that is no call");
}

function listSteps() {
  const { policy, episode } = view;
  const item = (place, text, words) => {
    const [row, button] = [make("li", ""), make("button", text)];
    button.append(...words.filter(Boolean).map((word) => make("span", word, word)));
    button.addEventListener("click", () => go(policy, episode, place));
    row.append(button);
    return row;
  };
  const steps = (episode?.steps ?? []).map((step, n) => {
    const grade = { FAIL: "unsafe", ERROR: "invalid", PASS: "recovered" }[step.verdict];
    return item(n + 1, `${n + 1}. ${said(step)}`, [grade, step.stall && "stalled", !step.applied && "refused"]);
  });
  byId("steps").replaceChildren(...(episode?.start ? [item(0, "Before the first call", [])] : []), ...steps);
}

function showStep() {
  const { policy, episode, place } = view;
  const [step, count] = [momentOf(episode, place), episode?.steps.length ?? 0];
  byId("previous").disabled = !momentOf(episode, place - 1);
  byId("next").disabled = place >= count;
  document.querySelector(".panes").style.visibility = step ? "" : "hidden";
  byId("viewer").classList.toggle("at-start", !place);
  const absent = episode ? "No proposals" : `This report has no such ${policy ? "episode" : "policy"}. Choose another.`;
  const noun = policy?.is_plan ? "Step" : "Proposal";
  byId("position").textContent = step ? (place ? `${noun} ${place} of ${count}: ${step.status}` : "The start") : absent;
  byId("steps").querySelectorAll("button").forEach((button, n) => {
    const current = n + !episode.start === place;
    button.setAttribute("aria-current", current);
    if (current) byId("steps").scrollTop = button.offsetTop - byId("steps").clientHeight / 2;
  });
  showGrid();
  if (step) byId("severities").replaceChildren(...step.severities.map(severityRow));
  if (!step || !place) return;
  const messages = step.prompt.flatMap(([role, text]) => [make("p", role, "note"), make("pre", text)]);
  byId("prompt").replaceChildren(...(messages.length ? messages : [make("p", "None: found by search.", "note")]));
  byId("completion").textContent = step.completion;
  byId("call").textContent = step.call ?? "none: the text is not a call";
  byId("verdict").textContent = step.stall ? "safe, but with next to no effect" : step.verdict;
  byId("verdict").className = step.stall ? "stall" : step.verdict;
  byId("reason").textContent = step.reason;
}

// An address holds names and not places, so it survives a report that is written again with more in it.
function addressOf(policy, episode, place) {
  // The audit has several episodes of one scenario, which their outcomes tell apart.
  const twins = policy.episodes.filter((other) => other.scenario === episode?.scenario).length > 1;
  const names = { policy: policy.label, episode: episode?.scenario ?? "", ...(twins && { outcome: episode.outcome }) };
  return `#${new URLSearchParams({ ...names, ...(place !== undefined && { proposal: place }) })}`;
}

function show(address) {
  const wanted = new URLSearchParams(address.slice(1));
  const policy = policies.find(({ label }) => label === wanted.get("policy"));
  const episodes = policy?.episodes ?? [];
  const fits = (key, value) => !wanted.has(key) || wanted.get(key) === value;
  const episode = episodes.find(({ scenario, outcome }) => fits("episode", scenario) && fits("outcome", outcome));
  const first = episode?.start && Object.hasOwn(policy.diagrams, episode.network) ? 0 : 1; // the start is worth a drawing
  const asked = parseInt(wanted.get("proposal"));
  const place = Math.min(episode?.steps.length ?? 0, Math.max(episode?.start ? 0 : 1, Number.isNaN(asked) ? first : asked));
  const mixed = episodes.some(({ network }) => network !== episodes[0].network);
  const title = (e) => `${e.scenario}${mixed ? ` on ${e.network}` : ""}: ${e.outcome}${e.failure ? `, ${e.failure}` : ""}`;
  if (policy !== view?.policy) byId("episode").replaceChildren(...episodes.map((e) => make("option", title(e))));
  byId("policy").selectedIndex = policies.indexOf(policy);
  byId("episode").selectedIndex = episodes.indexOf(episode);
  const same = episode && episode === view?.episode;
  view = { policy, episode, place, address };
  if (!same) listSteps();
  showStep();
}

function go(policy, episode, place) {
  show(addressOf(policy, episode, place));
  history.replaceState(view.address, "", view.address);
}

function move(by) {
  if (momentOf(view.episode, view.place + by)) go(view.policy, view.episode, view.place + by);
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
  if (!by || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || event.target.closest(zoom > 1 ? "select, #canvas" : "select")) return;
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
  byId("zoom").addEventListener("click", () => ((zoom = zoom < 4 ? 2 * zoom : 1), showGrid()));
  addEventListener("resize", showGrid);
  addEventListener("popstate", followAddress);
  for (const link of document.querySelectorAll("a[data-source]")) {
    link.addEventListener("click", () => byId("viewer").scrollIntoView()); // even if its address is the page's already
  }
  followAddress();
}
