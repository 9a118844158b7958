const PAGE = 50, URGENT = 5, MAX_BARS = 72;
const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const GROUPS = {
  attention: "Needs attention", failed: "Failed", dismissed: "Dismissed",
  unverified: "Done, unverified", verified: "Verified", purged: "Purged",
};

const $ = selector => document.querySelector(selector);
const states = JSON.parse($("#states").textContent);
const now = Number(document.body.dataset.now);

// Strings among the children become text nodes, so nothing is ever parsed as markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// A control or direction character could make one target read as another.
const visible = text => text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, c => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);
const number = n => n.toLocaleString("en");
const counted = (n, one, many = one + "s") => `${number(n)} ${n === 1 ? one : many}`;
const stamp = (ms, length = 19) => new Date(ms).toISOString().replace("T", " ").slice(0, length);

function duration(ms) {
  const [unit, name] = [[DAY, "day"], [HOUR, "hour"], [MINUTE, "minute"]].find(([unit]) => ms >= unit) ?? [SECOND, "second"];
  return counted(Math.floor(Math.max(ms, 0) / unit), name);
}

async function unpack(block) {
  const text = atob(block.content.textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  block.remove();
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

async function load() {
  const blocks = [...document.querySelectorAll(".block")], loaded = [];
  for (const block of blocks) {
    $("#loading").textContent = `Loading effects: ${Math.floor(100 * loaded.length / blocks.length)}%`;
    loaded.push(await unpack(block));
    for (const e of loaded.at(-1)) {
      const words = [e.id, e.kind, e.target, e.context, e.payload, e.reason, states[e.state].label];
      for (const event of e.events ?? []) words.push(event.hash, event.links);
      e.text = words.join(" ").toLowerCase();
      e.group = states[e.state].group;
    }
  }
  return loaded.flat().sort((a, b) => b.at - a.at || (a.id < b.id ? -1 : 1));
}

function detail(e) {
  const state = states[e.state];
  const fact = (name, value, className = "") =>
    value ? [element("dt", {}, name), element("dd", {}, element("code", {className}, visible(value)))] : [];
  return element("div", {className: "detail"},
    element("p", {}, state.meaning, " ", element("a", {href: "#" + e.id, onclick: () => reveal(e.id)}, "Link to this effect")),
    element("dl", {},
      ...fact("ID", e.id), ...fact("Kind", e.kind), ...fact("Target", e.target), ...fact("Context", e.context),
      ...fact("Payload digest", e.payload && `sha256:${e.payload}…`),
      ...fact("Start with", state.command && `${state.command} ${e.id}`, "command")),
    element("ol", {className: "timeline"}, ...(e.events ?? []).map(event => element("li", {},
      element("b", {}, event.what), event.how && ` (${event.how})`,
      element("small", {}, `${stamp(event.at, 23)} · ${event.place} · ${event.hash}…`),
      event.links && element("small", {}, event.links)))));
}

function entry(e, urgent) {
  const state = states[e.state], join = (...parts) => parts.filter(Boolean).join(" · ");
  const node = element("details", {className: `effect ${e.events ? e.group : "damaged"}`}, element("summary", {},
    element("span", {className: "state"}, state.label),
    element("span", {},
      element("bdi", {dir: "ltr"}, visible(e.target || e.id)),
      element("small", {}, visible(join(e.kind, e.context))),
      urgent && element("span", {className: "next"}, state.next)),
    element("span", {},
      e.events && element("time", {title: stamp(e.at, 23)}, urgent ? `${duration(now - e.at)} old` : stamp(e.at)),
      element("small", {}, e.reason),
      e.dispatches > 1 && element("small", {}, counted(e.dispatches, "dispatch", "dispatches")))));
  node.addEventListener("toggle", () => node.append(detail(e)), {once: true});
  return node;
}

function showAttention() {
  const urgent = effects.filter(e => e.group === "attention").sort((a, b) => a.state - b.state || a.at - b.at);
  const list = $("#attention .list"), more = $("#attention .more");
  $("#attention .note").textContent = urgent.length
    ? `${counted(urgent.length, "effect")}, the most serious and oldest first.`
    : "No listed effect is open or contradicted.";
  const extend = n => {
    list.append(...urgent.slice(list.childElementCount, list.childElementCount + n).map(e => entry(e, true)));
    const left = urgent.length - list.childElementCount;
    more.hidden = left === 0;
    more.textContent = `Show ${Math.min(left, PAGE)} more` + (left > PAGE ? ` of ${number(left)}` : "");
  };
  more.onclick = () => extend(PAGE);
  extend(URGENT);
}

// The filters are the two controls, and these. A period is [from, until).
let group = "", period = null, page = 0, matches = [];

function terms() {
  // The page keeps 16 digits of a record's hash, so a pasted one is cut to that.
  return $("#search").value.toLowerCase().split(/\s+/).filter(Boolean)
    .map(term => [term, /^(?:sha256:)?([0-9a-f]{16})(?:[0-9a-f]{48}|…)?$/.exec(term)?.[1]]);
}

function filter() {
  const wanted = terms(), kind = $("#kind").value, counts = {};
  matches = effects.filter(e => {
    if (kind && e.kind !== kind || period && !(e.at >= period[0] && e.at < period[1])) return false;
    if (!wanted.every(([term, digest]) => e.text.includes(term) || digest && e.text.includes(digest))) return false;
    counts[e.group] = (counts[e.group] ?? 0) + 1;
    return !group || e.group === group;
  });
  for (const button of $("#groups").children) {
    button.lastChild.textContent = number(counts[button.value] ?? 0);
    button.ariaPressed = button.value === group;
  }
  $("#period").hidden = !period;
  $("#period").textContent = period ? `${duration(period[1] - period[0])} from ${stamp(period[0])} ✕` : "";
  $("#clear").hidden = !(wanted.length || kind || group || period);
  showChart();
  showPage(0);
}

function showChart() {
  const dated = matches.filter(e => e.events);
  $("figure").hidden = dated.length === 0;
  if (dated.length === 0) return;
  const [from, last] = period ? [period[0], period[1] - 1] : [oldest, effects[0].at];
  const step = [SECOND, 5 * SECOND, 15 * SECOND, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 8 * DAY]
    .find(step => (last - from) / step < MAX_BARS) ?? Math.ceil((last - from) / MAX_BARS / DAY) * DAY;
  // A dozen slots at least, so that a young ledger's one bar is not the whole chart.
  const end = Math.floor(last / step), start = Math.min(Math.floor(from / step), end - 11);
  const bars = Array.from({length: end - start + 1}, (_, i) => ({from: (start + i) * step, total: 0, counts: {}}));
  for (const e of dated) {
    const bar = bars[Math.floor(e.at / step) - start];
    bar.total++;
    bar.counts[e.group] = (bar.counts[e.group] ?? 0) + 1;
  }
  const peak = Math.max(...bars.map(bar => bar.total)), label = ms => stamp(ms, step >= DAY ? 10 : step >= MINUTE ? 16 : 19);
  $("#bars").replaceChildren(...bars.map(bar => {
    const groups = Object.keys(GROUPS).filter(name => bar.counts[name]);
    const title = [label(bar.from), ...groups.map(name => `${GROUPS[name]}: ${number(bar.counts[name])}`)].join("\n");
    const onclick = () => { period = [bar.from, bar.from + step]; filter(); };
    return element("button", {type: "button", title, disabled: !bar.total, onclick}, ...groups.map(name => {
      const part = element("i", {className: name});
      part.style.height = `${100 * bar.counts[name] / peak}%`;
      return part;
    }));
  }));
  $("#first").textContent = label(bars[0].from);
  $("#last").textContent = label(bars.at(-1).from);
  $("#scale").textContent = `Effects started per ${duration(step).replace(/^1 /, "")}, at most ${number(peak)}. Select a bar to zoom.`;
}

function showPage(n) {
  page = n;
  const shown = matches.slice(page * PAGE, (page + 1) * PAGE), end = page * PAGE + shown.length;
  $("#results").replaceChildren(...shown.map(e => entry(e, false)));
  $("#count").textContent = !effects.length ? "The ledger lists no effects."
    : !matches.length ? "No effect matches."
    : matches.length > PAGE ? `${number(page * PAGE + 1)}–${number(end)} of ${counted(matches.length, "effect")}`
    : counted(matches.length, "effect");
  $("nav").hidden = matches.length <= PAGE;
  $("#newer").disabled = page === 0;
  $("#older").disabled = end === matches.length;
  if (matches.length === 1) $("#results").firstChild.open = true;
}

function search(text) {
  [$("#search").value, $("#kind").value, group, period] = [text, "", "", null];
  filter();
}

function reveal(id) {
  search(id);
  if (id) $("#browse").scrollIntoView();
}

const followLink = () => reveal(location.hash.slice(1).replace(/%3a/i, ":"));

const effects = await load().catch(error => {
  $("#loading").textContent = "The effects cannot be shown: this file is damaged, or the browser is too old.";
  throw error;
});
const oldest = effects.findLast(e => e.events)?.at;

const kinds = new Set(effects.map(e => e.kind)), present = new Set(effects.map(e => e.group));
for (const kind of [...kinds].filter(Boolean).sort()) $("#kind").append(element("option", {}, kind));
for (const [name, label] of Object.entries(GROUPS).filter(([name]) => present.has(name))) {
  const onclick = () => { group = group === name ? "" : name; filter(); };
  $("#groups").append(element("button", {type: "button", className: name, value: name, onclick}, label, element("b", {})));
}
$("#search").oninput = $("#kind").onchange = filter;
$("#period").onclick = () => { period = null; filter(); };
$("#clear").onclick = () => search("");
$("#newer").onclick = () => showPage(page - 1);
$("#older").onclick = () => showPage(page + 1);
addEventListener("hashchange", followLink);

$("#loading").hidden = true;
$("#effects").hidden = false;
showAttention();
followLink();
