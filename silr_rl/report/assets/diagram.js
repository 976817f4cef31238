"use strict";
// The drawing of a grid. It is laid out in the screen's own pixels, so that text keeps its size on a phone.
const SVG = "http://www.w3.org/2000/svg";
const LINE_HEIGHT = 14;
const ruler = document.createElement("canvas").getContext("2d");

function shape(tag, attributes, ...children) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// From the unit square to pixels. A long, flat grid is turned to run down a narrow screen.
function frameFor(buses, available, zoom) {
  const [columns, rows] = [1, 2].map((axis) => new Set(buses.map((bus) => bus[axis])).size);
  const turned = available < 640 && columns > 1.5 * rows;
  const width = available * zoom;
  const height = zoom * Math.min(Math.max(240, 64 * (turned ? columns : rows)), turned ? 900 : Math.max(480, 0.7 * available));
  const margin = Math.min(60, available / 8);
  const at = (x, y) => [margin + (width - 2 * margin) * (turned ? y : x), 36 + (height - 84) * (turned ? x : 1 - y)];
  return { width, height, at };
}

// A branch that would run over other buses bends round them.
function route(ends, dots) {
  const [[ax, ay], [bx, by]] = ends;
  const length = Math.hypot(bx - ax, by - ay) || 1;
  const [ux, uy] = [(bx - ax) / length, (by - ay) / length];
  const crossed = ([x, y]) => {
    const along = (x - ax) * ux + (y - ay) * uy;
    return along > 12 && along < length - 12 && Math.abs((x - ax) * uy - (y - ay) * ux) < 5;
  };
  const bend = ends.length === 2 && dots.length <= 150 && dots.some(crossed) ? 24 : 0;
  const middle = (share) => [(ax + bx) / 2 - share * bend * uy, (ay + by) / 2 + share * bend * ux];
  return { path: bend ? `M${ends[0]} Q${middle(2)} ${ends[1]}` : `M${ends.join(" ")}`, middle: middle(1), length };
}

// Each label takes the nearest free place. One that finds none is left out, unless it is `needed`.
function placeLabels(labels, dots, { width, height }) {
  const taken = dots.map(([x, y]) => [x - 5, y - 5, x + 5, y + 5]);
  const isFree = (box) => !taken.some((other) => box[0] < other[2] && other[0] < box[2] && box[1] < other[3] && other[1] < box[3]);
  const sides = [[0, -1], [0, 1], [1, 0], [-1, 0], [1, -1], [-1, -1], [1, 1], [-1, 1]];
  return labels.flatMap(({ lines, at: [x, y], kind, needed }) => {
    ruler.font = `${kind === "name" ? "11px" : "600 12px"} system-ui, sans-serif`;
    const [w, h] = [Math.max(...lines.map((line) => ruler.measureText(line).width)) + 8, LINE_HEIGHT * lines.length];
    const gaps = needed ? [12, 28, 46, 66, 90, 120] : [6, 20, 36];
    const boxes = gaps.flatMap((gap) =>
      sides.map(([dx, dy]) => {
        const left = Math.max(0, Math.min(width - w, x - w / 2 + dx * (w / 2 + gap)));
        const top = Math.max(0, Math.min(height - h, y - h / 2 + dy * (h / 2 + gap)));
        return [left, top, left + w, top + h, gap];
      }),
    );
    const box = boxes.find(isFree) ?? (needed && boxes[0]);
    if (!box) return [];
    taken.push(box);
    const spans = lines.map((line, n) => shape("tspan", { x: box[0] + w / 2, y: box[1] + 11 + LINE_HEIGHT * n }, line));
    const [x2, y2] = [Math.max(box[0], Math.min(box[2], x)), Math.max(box[1], Math.min(box[3], y))];
    const leader = box[4] > gaps[0] ? [shape("line", { x1: x, y1: y, x2, y2, class: "leader" })] : [];
    return [...leader, shape("text", { class: `label ${kind}-label` }, ...spans)];
  });
}

// `moment` has the open branches, the changes, and for each violated or mended element its mark and its reading.
function drawGrid(svg, diagram, moment, available, zoom, pick) {
  const frame = frameFor(diagram.buses, available, zoom);
  const buses = new Map(diagram.buses.map(([name, ...place]) => [name, frame.at(...place)]));
  const dots = [...buses.values()];
  const branches = new Map(diagram.branches.map(([id, ends, name]) => [id, { name, ...route(ends.map((end) => frame.at(...end)), dots) }]));
  const open = new Set(moment.open);
  const named = (node, name, id) => {
    node.append(shape("title", {}, id));
    node.addEventListener("click", () => pick(name));
    return node;
  };
  const caption = (id, name) => [name, moment.marks.get(id)?.reading].filter(Boolean);
  const lines = [...branches].map(([id, { name, path, length }]) => {
    const kind = open.has(id) ? "open" : (moment.marks.get(id)?.kind ?? "");
    const short = length < 12 && moment.marks.has(id) ? " short" : ""; // on a map, a transformer's ends lie on one spot
    return named(shape("path", { d: path, class: kind + short }), caption(id, name).join(": "), id);
  });
  const radius = dots.length <= 60 * zoom ? 5 : 3;
  const nodes = [...buses].map(([id, [cx, cy]]) => {
    const dot = shape("circle", { cx, cy, r: radius, class: moment.marks.get(id)?.kind ?? "" });
    return named(dot, caption(id, `bus ${id}`).join(": "), `bus ${id}`);
  });
  const spots = ({ buses: at, branches: on }) => (on.length ? on.map((id) => branches.get(id)?.middle) : at.map((id) => buses.get(id))).filter(Boolean);
  const moved = moment.changes.filter((change) => spots(change).length);
  const size = (change) => (spots(change).length > 12 ? 8 : 18);
  const squares = moved.flatMap((change) =>
    spots(change).map(([x, y]) => shape("rect", { x: x - size(change) / 2, y: y - size(change) / 2, width: size(change), height: size(change), class: "moved" })),
  );
  const marked = [...moment.marks].filter(([id]) => branches.has(id) || buses.has(id));
  marked.sort(([a, first], [b, second]) => branches.has(b) - branches.has(a) || second.severity - first.severity);
  const unmarked = (entries) => [...entries].filter(([id]) => !moment.marks.has(id));
  const roomy = dots.length <= 60 * zoom ** 2; // a large grid names the rest once it is enlarged
  const labels = [
    ...moved.slice(0, 6).map((change) => ({ lines: [change.device, change.text], at: spots(change)[0], kind: "moved", needed: true })),
    ...marked.slice(0, (available < 640 ? 4 : 12) * zoom ** 2).map(([id, { kind }], n) => {
      const branch = branches.get(id);
      return { lines: caption(id, branch?.name ?? `bus ${id}`), at: branch?.middle ?? buses.get(id), kind, needed: n < 3 };
    }),
    ...unmarked(roomy ? branches : []).map(([, { name, middle }]) => ({ lines: [name], at: middle, kind: "name" })),
    ...diagram.devices
      .filter(([name]) => diagram.devices.length <= 20 * zoom ** 2 || name === "slack")
      .filter(([name]) => !moved.some(({ device }) => device === name))
      .map(([name, ...place]) => ({ lines: [name], at: frame.at(...place), kind: "device" })),
    ...unmarked(roomy ? buses : []).map(([id, at]) => ({ lines: [id], at, kind: "name" })),
  ];
  svg.setAttribute("width", frame.width);
  svg.setAttribute("height", frame.height);
  svg.replaceChildren(...lines, ...squares, ...nodes, ...placeLabels(labels, dots, frame));
}
