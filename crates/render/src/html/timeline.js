// Draws the timeline and its list of calls. Both show only what is in view, so their cost does not grow with the run.
"use strict";
const element = (id) => document.getElementById(id);
const { texts, words, ...data } = JSON.parse(element("data").textContent);
const calls = data.calls.map(([lane, call, detail, place, stream, guilty]) => (
  { lane: texts[lane], call: texts[call], detail: texts[detail], place: texts[place], stream, guilty }
));

const LANES = ["memory", "copy", "launch", "other"];
const GUTTER = 104, LANE = 20, HELD = 44, MOST_TRACKS = 10, ROW = 24;

// Each block takes the first track that is free, and `held` is the bytes allocated after each call.
const held = new Float64Array(calls.length + 1);
const trackEnds = [];
const blocks = data.blocks.map(([first, end, bytes, name]) => {
  held[first] += bytes;
  held[end] -= bytes;
  let track = trackEnds.findIndex((trackEnd) => trackEnd <= first);
  if (track < 0 && trackEnds.length < MOST_TRACKS) track = trackEnds.length;
  if (track >= 0) trackEnds[track] = end;
  return { first, end, track, label: `${texts[name]} ${size(bytes)}`.trim() };
}).filter((block) => block.track >= 0);
let peak = held[0];
for (let index = 1; index < calls.length; index++) peak = Math.max(peak, held[index] += held[index - 1]);

function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const chart = element("chart");
const view = { start: 0, span: calls.length };
let selected = -1;
const scale = () => (chart.clientWidth - GUTTER) / view.span;
const callAt = (x) => view.start + (x - GUTTER) / scale();

function drawChart() {
  const blocksTop = LANES.length * LANE + HELD + 8;
  const height = blocksTop + trackEnds.length * LANE + LANE, width = chart.clientWidth;
  chart.style.height = `${height}px`;
  [chart.width, chart.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = chart.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  const style = getComputedStyle(chart);
  const colours = Object.fromEntries([...LANES, "error", "ink", "faint", "tint"].map(
    (name) => [name, style.getPropertyValue(`--${name}`)],
  ));
  const step = scale(), x = (index) => GUTTER + (index - view.start) * step;
  const bar = (colour, left, top, length, thickness) => {
    pen.fillStyle = colours[colour];
    pen.fillRect(Math.round(left), top, Math.max(Math.ceil(length), 1), thickness);
  };
  const write = (colour, text, left, top, room = Infinity) => {
    pen.fillStyle = colours[colour];
    if (room > 30 && pen.measureText(text).width < room) pen.fillText(text, left, top + 13);
  };

  const first = Math.floor(view.start), end = Math.min(calls.length, Math.ceil(view.start + view.span));
  // One column for each pixel, or for each call when calls are wider.
  const stride = Math.max(1, Math.floor(1 / step));
  for (let column = first; column < end; column += stride) {
    const lanes = new Map();
    let most = 0;
    for (let index = column; index < Math.min(end, column + stride); index++) {
      lanes.set(calls[index].lane, lanes.get(calls[index].lane) || calls[index].guilty);
      most = Math.max(most, held[index]);
    }
    for (const [lane, guilty] of lanes) {
      const top = LANES.indexOf(lane) * LANE;
      bar(guilty ? "error" : lane, x(column), top, step > 4 ? step - 2 : step * stride + 0.5, LANE - 3);
      if (step > 30) write("tint", calls[column].call.split(/[(<]/)[0], x(column) + 3, top, step - 6);
    }
    const level = peak > 0 ? HELD * most / peak : 0;
    bar("memory", x(column), blocksTop - 4 - level, step * stride + 0.5, level);
  }
  const reached = [];
  for (const block of blocks) {
    const left = Math.max(x(block.first), GUTTER), right = Math.min(x(block.end), width);
    if (right <= left || right < (reached[block.track] ?? 0) + 1) continue;
    reached[block.track] = right;
    bar("other", left, blocksTop + block.track * LANE, right - left - 1, LANE - 3);
    write("tint", block.label, left + 4, blocksTop + block.track * LANE, right - left - 8);
  }
  if (selected >= 0) bar("ink", x(selected + 0.5), 0, 1, height - LANE);

  pen.clearRect(0, 0, GUTTER, height);
  LANES.forEach((lane, row) => write("faint", words[lane], 0, row * LANE));
  write("faint", words.held, 0, LANES.length * LANE + 6);
  write("faint", `≤ ${size(peak)}`, 0, LANES.length * LANE + 22);
  if (blocks.length) write("faint", words.blocks, 0, blocksTop);
  write("faint", `${first + 1}`, GUTTER, height - LANE);
  write("faint", `${end}`, width - pen.measureText(`${end}`).width, height - LANE);
}

function look(start, span) {
  view.span = Math.min(calls.length, Math.max(span, 4));
  view.start = Math.min(calls.length - view.span, Math.max(start, 0));
  drawChart();
}

let listed = [];

function drawList() {
  const list = element("calls"), rows = element("rows");
  rows.style.height = `${listed.length * ROW}px`;
  const first = Math.floor(list.scrollTop / ROW);
  rows.replaceChildren(...listed.slice(first, first + Math.ceil(list.clientHeight / ROW) + 1).map((index, offset) => {
    const { lane, call, detail, place, stream, guilty } = calls[index];
    const row = document.createElement("div");
    row.className = `${lane}${guilty ? " guilty" : ""}${index === selected ? " selected" : ""}`;
    row.style.top = `${(first + offset) * ROW}px`;
    for (const text of [index + 1, call, stream ? `${detail} (${words.stream} ${stream})` : detail, place]) {
      row.append(Object.assign(document.createElement("span"), { textContent: text, title: text }));
    }
    row.onclick = () => {
      selected = index;
      const span = Math.min(view.span, 200);
      look(index - span / 2, span);
      drawList();
    };
    return row;
  }));
}

function filter() {
  const wanted = element("filter").value.toLowerCase(), onlyGuilty = element("guilty").checked;
  const matching = texts.map((text) => text.toLowerCase().includes(wanted));
  listed = [...calls.keys()].filter((index) => (
    (!onlyGuilty || calls[index].guilty) && data.calls[index].slice(1, 4).some((text) => matching[text])
  ));
  element("shown").textContent = `${listed.length} / ${calls.length}`;
  element("calls").scrollTop = 0;
  drawList();
}

chart.addEventListener("wheel", (event) => {
  event.preventDefault();
  const anchor = callAt(event.offsetX), factor = event.deltaY > 0 ? 1.5 : 1 / 1.5;
  if (view.span * factor >= 4) look(anchor - (anchor - view.start) * factor, view.span * factor);
}, { passive: false });

let dragged = 0;
chart.onpointerdown = () => { dragged = 0; };
chart.onpointermove = (event) => {
  if (event.buttons !== 1) return;
  dragged += Math.abs(event.movementX);
  look(view.start - event.movementX / scale(), view.span);
};
chart.onclick = (event) => {
  if (dragged > 3 || event.offsetX < GUTTER) return;
  selected = Math.floor(callAt(event.offsetX));
  element("calls").scrollTop = (listed.findLastIndex((index) => index <= selected) - 3) * ROW;
  drawChart();
  drawList();
};
element("calls").onscroll = drawList;
element("filter").oninput = element("guilty").onchange = filter;
addEventListener("resize", drawChart);
filter();
drawList();
drawChart();
