// The results, the page's state, and helpers. Text from results only ever becomes text nodes.

const byId = (id) => document.getElementById(id);

function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.onclick = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

async function unpack(element) {
  if (element.type === "application/json") return JSON.parse(element.textContent);
  const text = atob(element.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const index = await unpack(byId("data-index"));
const blocks = new Map();

async function fromBlock(kind, position) {
  const name = `data-${kind}-${Math.floor(position / index.block)}`;
  if (!blocks.has(name)) blocks.set(name, unpack(byId(name)));
  return (await blocks.get(name))[position % index.block];
}

// A row is its position in the index.
const field = (row, name) => index.columns[name].names[index.columns[name].codes[row]];
const caseId = (row) => index.ids[index.case[row]];
const gist = (row) => field(row, "message").split("\n")[0].replace(/(?<=^.{180}).+/u, "...");
const magnitude = (value) => (typeof value === "string" ? Infinity : value);

function figure(value) {
  if (typeof value !== "number") return value ?? "";
  const plain = value === 0 || (Math.abs(value) >= 0.001 && Math.abs(value) < 1000);
  return plain ? String(Number(value.toPrecision(3))) : value.toExponential(2).replace("+", "");
}

const ratioCell = (ratio) => make("td", { class: magnitude(ratio) > 1 ? "number over" : "number" }, figure(ratio));

function badge(status) {
  const [word, sign, tone] = index.looks[status];
  return make("span", { class: `badge ${tone}` }, make("span", { "aria-hidden": "true" }, sign), ` ${word}`);
}

// The address holds the whole state, so that any view can be linked to: #section?name=value&...
function readAddress() {
  const [section, ...query] = location.hash.slice(1).split("?");
  return { section, state: new URLSearchParams(query.join("?")) };
}

function address(changes, section = readAddress().section) {
  const { state } = readAddress();
  for (const [name, value] of Object.entries(changes)) {
    if (value) state.set(name, value);
    else state.delete(name);
  }
  const query = String(state).replaceAll("%3A", ":");
  return `#${section || "devices"}${query && "?"}${query}`;
}

const caseAddress = (row, section) => address({ case: caseId(row), on: field(row, "device") }, section);

async function copy(text, button) {
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1500);
  } catch {
    // Browsers keep the clipboard from pages served without TLS.
    prompt("Copy this:", text);
  }
}
