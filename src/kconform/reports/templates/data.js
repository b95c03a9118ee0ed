// The results, and helpers. Text from results only ever becomes text nodes.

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

function fill(element, children) {
  element.replaceChildren(...children.filter(Boolean));
  element.hidden = !element.firstChild;
}

function facts(entries) {
  const known = entries.filter(([, value]) => value);
  return make("dl", { class: "facts" }, known.flatMap(([term, value]) => [make("dt", {}, term), make("dd", {}, value)]));
}

// On a narrow screen each figure then stands under its own heading.
function labelCells(table) {
  const titles = [...(table.tHead?.rows[0].cells ?? [])].map((cell) => cell.textContent);
  table.classList.add("stack");
  // Counted from the end, as a row's first cell may belong to a row above.
  for (const cell of table.querySelectorAll("td.number")) cell.dataset.label = titles.at(cell.cellIndex - cell.parentNode.cells.length) ?? "";
  return table;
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

// A row is its position in the index. Rows that read alike share a kind, which the columns describe.
const field = (row, name) => index.columns[name].names[index.columns[name].codes[index.kind[row]]];
const caseId = (row) => index.ids[index.case[row]];
const caseKeys = (row) => ({ case: caseId(row), on: field(row, "device") });
const thousands = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${thousands(number)} ${noun}${number === 1 ? "" : "s"}`;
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
