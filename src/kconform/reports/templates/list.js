// The list of cases, with its search and filters.

const PAGE = 25;
const form = byId("filters");
const FILTERS = [...form.elements].map((element) => element.name).filter(Boolean);
const list = { key: null, rows: [], start: 0 };

const gravestFirst = (() => {
  const { codes, names } = index.columns.status;
  const order = Object.keys(index.looks);
  const gravity = names.map((name) => order.indexOf(name));
  const ratios = index.ratio.map((ratio) => Math.min(magnitude(ratio) ?? 0, Number.MAX_VALUE));
  return [...codes.keys()].sort((a, b) => gravity[codes[a]] - gravity[codes[b]] || ratios[b] - ratios[a]);
})();

function fillFilters() {
  const present = (name) => index.columns[name].names.filter(Boolean).sort();
  const statuses = Object.entries(index.looks).map(([status, [word]]) => [status, word]);
  const choices = {
    status: [["findings", "any finding"], ...statuses],
    flags: Object.keys(index.flags).map((flag) => [flag, flag.replace("_", " ")]),
    change: Object.entries(index.changes),
    device: index.devices.map((name) => [name, name]),
  };
  for (const select of form.querySelectorAll("select")) {
    const options = choices[select.name] ?? present(select.name).map((name) => [name, name]);
    select.append(...options.map(([value, label]) => new Option(label, value)));
  }
}

function columnTest(name, accepts) {
  const { codes, names } = index.columns[name];
  const accepted = names.map(accepts);
  return (row) => accepted[codes[row]];
}

function filterTest(name, wanted) {
  if (name === "flags") return columnTest(name, (flags) => flags.split(" ").includes(wanted));
  if (name === "status" && wanted === "findings") return columnTest("finding", Boolean);
  if (name !== "q") return columnTest(name, (value) => value === wanted);
  const wordTests = wanted.toLowerCase().split(/\s+/).map((word) => {
    const holds = (text) => text.toLowerCase().includes(word);
    const inId = index.ids.map(holds);
    const inColumns = ["message", "device", "status"].map((column) => columnTest(column, holds));
    return (row) => inId[index.case[row]] || inColumns.some((test) => test(row));
  });
  return (row) => wordTests.every((test) => test(row));
}

function applyFilters(state) {
  const wanted = FILTERS.map((name) => [name, state.get(name) ?? ""]);
  if (JSON.stringify(wanted) === list.key) return;
  for (const [name, value] of wanted) {
    if (form.elements[name].value !== value) form.elements[name].value = value;
  }
  const tests = wanted.filter(([, value]) => value).map(([name, value]) => filterTest(name, value));
  list.key = JSON.stringify(wanted);
  list.rows = gravestFirst.filter((row) => tests.every((test) => test(row)));
  showPage(0);
}

function showPage(start) {
  list.start = start;
  const shown = list.rows.slice(start, start + PAGE);
  byId("results").tBodies[0].replaceChildren(...shown.map(listRow));
  const [from, to, total] = [start + 1, start + shown.length, list.rows.length].map((n) => n.toLocaleString("en"));
  const group = form.elements.group.value ? ", in one group of failures" : "";
  byId("found").textContent = shown.length ? `${from} to ${to} of ${total}${group}` : "No case matches";
  byId("earlier").disabled = start === 0;
  byId("later").disabled = start + PAGE >= list.rows.length;
}

function listRow(row) {
  const link = make("a", { class: "id", href: caseAddress(row, "cases"), "data-row": row }, caseId(row));
  const note = [field(row, "check"), gist(row)].filter(Boolean).join(": ");
  return make(
    "tr",
    {},
    make("td", {}, badge(field(row, "status"))),
    make("td", {}, field(row, "device")),
    make("td", { class: "text" }, link, note && make("div", { class: "quiet" }, note)),
    ratioCell(index.ratio[row]),
  );
}

function focusRow(row) {
  const place = list.rows.indexOf(row);
  if (place < 0) return;
  if (place < list.start || place >= list.start + PAGE) showPage(place - (place % PAGE));
  byId("results").querySelector(`[data-row="${row}"]`).focus();
}
