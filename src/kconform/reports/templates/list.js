// The list of cases, with its filters.

const PAGE = 25;
const GROUPS_SHOWN = 4;
const form = byId("filters");
const controls = [...form.elements].filter((element) => element.name);
const statusWords = (statuses) => statuses.split(",").map((status) => index.looks[status]?.[0] ?? status).join(" or ");
// These filters come only from links. Each is shown as a button that takes it off.
const CHIPS = {
  group: (group) => `Group: ${index.groups[group - 1]?.[0] ?? "not in this report"}`,
  reason: (reason) => `Reason: ${reason}`,
  what: (what) => `Change: ${what}`,
  promise: (promise) => `Promise ${promise.split(":")[0]}: ${statusWords(promise.replace(/\w+:/g, ""))}`,
};
const FILTERS = [...controls.map((control) => control.name), ...Object.keys(CHIPS)];
const list = { filters: null, rows: [], page: 0 };

const listAddress = (changes) => addressOf("cases", { ...list.filters, page: list.page > 1 && list.page, ...changes });
const filterBy = (changes, options) => go(listAddress({ ...changes, page: null }), options);
const pageOf = (row) => Math.floor(list.rows.indexOf(row) / PAGE) + 1;
const rowAddress = (row) => listAddress({ page: pageOf(row) > 1 && pageOf(row), ...caseKeys(row) });

function fillFilters() {
  const alone = (names) => names.map((name) => [name, name]);
  const choices = {
    status: [["findings", "any finding"], ...Object.entries(index.looks).map(([status, [word]]) => [status, word])],
    flags: Object.keys(index.flags).map((flag) => [flag, flag.replace("_", " ")]),
    change: Object.entries(index.changes),
    device: alone(index.devices),
    op: alone(index.ops),
  };
  for (const select of form.querySelectorAll("select")) {
    const options = choices[select.name] ?? alone(index.columns[select.name].names.filter(Boolean).sort());
    select.append(...options.map(([value, label]) => new Option(label, value)));
  }
}

function showFilters() {
  for (const control of controls) {
    const value = list.filters[control.name] ?? "";
    if (control.value !== value) control.value = value;
    // A link may ask for several values at once, or for one that no result has.
    if (control.value !== value) control.add(new Option(statusWords(value), value, false, true));
    control.classList.toggle("set", Boolean(value));
  }
  const chips = Object.keys(CHIPS).filter((name) => list.filters[name]);
  const chip = (name) => {
    const takeOff = () => {
      filterBy({ [name]: null });
      form.elements.q.focus();
    };
    return make("button", { class: "chip", title: "Take this filter off", onclick: takeOff }, CHIPS[name](list.filters[name]));
  };
  fill(byId("chips"), chips.map(chip));
}

function showList(state) {
  const filters = Object.fromEntries(FILTERS.map((name) => [name, state.get(name)]).filter(([, value]) => value));
  const changed = JSON.stringify(filters) !== JSON.stringify(list.filters);
  if (changed) {
    Object.assign(list, { filters, rows: rowsMatching(filters) });
    showFilters();
    fill(byId("its-groups"), Object.keys(filters).length ? groupsOfList() : []);
    fill(byId("why-none"), list.rows.length ? [] : whyNone());
  }
  const page = Math.max(1, Math.min(parseInt(state.get("page")) || 1, Math.ceil(list.rows.length / PAGE)));
  if (changed || page !== list.page) showPage(page);
}

function showPage(page) {
  list.page = page;
  const start = (page - 1) * PAGE;
  const shown = [...list.rows.subarray(start, start + PAGE)];
  byId("results").tBodies[0].replaceChildren(...shown.map(listRow));
  const [from, to, total] = [start + 1, start + shown.length, list.rows.length].map(thousands);
  byId("found").textContent = shown.length ? `${from} to ${to} of ${total}` : "No result to list";
  byId("earlier").disabled = page === 1;
  byId("later").disabled = start + PAGE >= list.rows.length;
}

function listRow(row) {
  const link = make("a", { class: "id", href: listAddress(caseKeys(row)), "data-row": row }, caseId(row));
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

function groupsOfList() {
  const found = new Map();
  for (const row of list.rows) {
    const group = field(row, "group");
    if (group) found.set(group, { row, listed: (found.get(group)?.listed ?? 0) + 1 });
  }
  const items = [...found].slice(0, 200).map(([group, { row, listed }]) => {
    const [title, shared, size] = index.groups[group - 1];
    const extent = `${listed < size ? `${thousands(listed)} of its ` : ""}${counted(size, "case")}`;
    const link = make("a", { href: groupAddress(group) }, `${title} on ${field(row, "device")}`);
    return make("li", {}, link, make("span", { class: "quiet" }, ` · ${extent}. ${shared}`));
  });
  const rest = items.splice(GROUPS_SHOWN);
  const more = make("summary", {}, `${thousands(rest.length)} more${found.size > 200 ? `, of ${thousands(found.size - GROUPS_SHOWN)}` : ""}`);
  return !found.size ? [] : [
    make("h3", {}, `In ${counted(found.size, "group")} of failures`),
    make("ul", { class: "plain" }, items),
    rest.length > 0 && make("details", {}, more, make("ul", { class: "plain" }, rest)),
  ];
}

// Why a device has no result of a case of this op.
function absence(device, op) {
  const reasons = index.absences[deviceNumber(device)];
  return reasons ? reasons[Object.hasOwn(reasons, op) ? op : ""] : "this report has no such device";
}

const selectionOf = (device) => deviceNumber(device) >= 0 && `Selection: ${index.selections[deviceNumber(device)]}.`;

function whyNone() {
  const { q = "", device, op: chosen } = list.filters;
  const op = chosen ?? index.ops.find((name) => name === q.trim().split("-")[0]);
  const devices = device ? [device] : pastedId(q)?.devices ?? index.devices;
  // Devices with the same story share a line.
  const stories = new Map();
  const ofOp = rowsMatching(op ? { op } : {});
  for (const name of devices) {
    const own = ofOp.find(filterTest("device", name));
    const untried = op && own !== undefined && ["unsupported", "not_run"].includes(field(own, "status"));
    const said = own === undefined ? absence(name, op) : untried ? `no case was judged: ${gist(own)}` : "no result matches the filters";
    const story = `${op ? `${op}: ${said}` : said[0].toUpperCase() + said.slice(1)}. ${selectionOf(name) || ""}`;
    stories.set(story, [...(stories.get(story) ?? []), name]);
  }
  const lines = [...stories].map(([story, names]) => make("p", {}, make("b", {}, names.join(", ")), make("br"), story));
  const without = q && Object.keys(list.filters).length > 1 ? rowsMatching({ q }).length : 0;
  const offer = `Without the other filters, the search finds ${counted(without, "result")}`;
  return [without > 0 && make("p", {}, make("a", { href: addressOf("cases", { q }) }, offer)), ...lines];
}

function focusRow(row) {
  if (!list.rows.includes(row)) return false;
  if (pageOf(row) !== list.page) go(listAddress({ page: pageOf(row) > 1 && pageOf(row) }), { replace: true });
  byId("results").querySelector(`[data-row="${row}"]`).focus();
  return true;
}

function turnPage(button, other, by) {
  button.onclick = () => {
    go(listAddress({ page: list.page + by > 1 && list.page + by }));
    if (button.disabled) other.focus();
  };
}

// A search is one step for Back, however many keys it took.
let typing = false;
form.addEventListener("input", ({ target }) => {
  filterBy({ [target.name]: target.value }, { replace: typing && target.name === "q" });
  typing = target.name === "q";
});
form.addEventListener("focusout", () => (typing = false));
addEventListener("hashchange", () => (typing = false));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const [first] = list.rows;
  if (focusRow(first) && pastedId(list.filters.q ?? "")) go(rowAddress(first));
});
byId("clear").onclick = () => go("#cases");
turnPage(byId("earlier"), byId("later"), -1);
turnPage(byId("later"), byId("earlier"), 1);
