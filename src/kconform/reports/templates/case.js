// The panel that shows one case on one device.

const panel = byId("case");
let shownRow = null;

const heading = (text) => make("h3", {}, text);
const numberCell = (text) => make("td", { class: "number" }, text);

function table(name, titles, rows, firstNumber, lastNumber = titles.length) {
  const kind = (i) => (i >= firstNumber && i <= lastNumber ? "number" : "");
  const head = make("thead", {}, make("tr", {}, titles.map((title, i) => make("th", { class: kind(i) }, title))));
  const body = make("tbody", {}, rows.map((cells) => make("tr", {}, cells)));
  return make("div", { class: "scroll" }, labelCells(make("table", { class: `data ${name}` }, head, body)));
}

function errorMap({ rows, columns, shades }) {
  const block = (shade) => make("i", { class: `shade-${shade}` }, index.shades[shade - 1] >= 1 && "✕");
  const blocks = [...shades.join("")].map(block);
  const beyond = blocks.filter((element) => element.textContent).length;
  const across = shades[0].length;
  const style = `grid-template-columns:repeat(${across},1fr);width:${Math.min(across * 32, 768)}px;--block:${shades.length > 8 ? 12 : 20}px`;
  const label = `${beyond} of ${blocks.length} blocks hold an error beyond the limit`;
  const ranges = [...index.shades.map((edge) => `up to ${edge}`), "more, or not finite"];
  return make(
    "figure",
    {},
    make("figcaption", {}, `Leading axes down (${rows}), last axis across (${columns}). Each block shows its worst element.`),
    make("div", { class: "map", role: "img", "aria-label": label, style }, blocks),
    make("p", { class: "legend shades" }, "Error / limit:", ranges.map((text, shade) => make("span", {}, block(shade), text))),
  );
}

function failedTensor({ name, bad, worst, map }) {
  const extent = bad === 0 ? ": too large as a whole" : bad ? `: ${thousands(bad)} beyond the limit` : "";
  const elements = worst.map(([place, ...numbers]) => [make("td", { class: "id" }, place), ...numbers.map(numberCell)]);
  return [
    heading(`The error in ${name}${extent}`),
    map && errorMap(map),
    worst.length > 0 && table("worst", ["Worst elements", "Got", "Expected", "Limit"], elements, 1),
  ];
}

function onEachDevice(rows, shown) {
  const lines = index.devices.map((device) => {
    const row = rows.find((other) => field(other, "device") === device);
    if (row === undefined) return [make("td", {}, device), make("td", { class: "quiet", colspan: 3 }, absence(device, field(rows[0], "op")))];
    return [
      make("td", {}, row === shown ? make("b", {}, device) : make("a", { href: address(caseKeys(row)) }, device)),
      make("td", {}, badge(field(row, "status"))),
      ratioCell(index.ratio[row]),
      make("td", { class: "quiet text" }, gist(row) || (field(row, "flags").includes("forward_only") && "forward only")),
    ];
  });
  return table("elsewhere", ["Device", "Status", "Error / limit", "Message"], lines, 2, 2);
}

async function describe(row, rows) {
  const [[source, remarks, seconds, needs], tensors, evidence] = await fromBlock("details", row);
  const [shapes, params, values, layouts, level, , extras] = await fromBlock("cases", index.case[row]);
  const pairs = (object) => Object.entries(object).map(([name, value]) => `${name} = ${value}`).join(", ");
  const id = caseId(row);
  const command = `${index.reruns[source]} ${/^[\w.:+=,/@%-]+$/.test(id) ? id : `'${id.replaceAll("'", `'"'"'`)}'`}`;
  const notes = field(row, "flags").split(" ").map((flag) => index.flags[flag]);
  const group = field(row, "group");
  const [title, shared, size] = index.groups[group - 1] ?? [];
  const metrics = tensors.map(([name, shape, ratio, ...figures]) => [
    make("td", {}, name, make("span", { class: "quiet" }, ` [${shape.join(", ")}]`)),
    ratioCell(ratio),
    ...figures.map((value) => numberCell(figure(value))),
  ]);
  return [
    field(row, "message") && make("pre", { class: "message" }, field(row, "message")),
    facts([
      ["Group", group && [make("a", { href: groupAddress(group) }, title), make("span", { class: "quiet" }, ` · ${counted(size, "case")}. ${shared}`)]],
      ["Failed check", field(row, "check")],
      ...remarks,
      ["Function", field(row, "function")],
      ["Op", `${field(row, "op")}, in ${field(row, "dtype")}`],
      ["Sizes", pairs(shapes)],
      ["Parameters", pairs(params)],
      ["Layouts", pairs(layouts)],
      ["Also", pairs(extras)],
      ["Inputs", [values && `${values} values`, level && `${level} level`].filter(Boolean).join(", ")],
      ["Rank", evidence?.rank],
      ["Notes", notes.join("; ")],
      ["Time", seconds && `${figure(seconds)} s`],
    ]),
    heading("Rerun"),
    make("div", { class: "command" }, make("pre", {}, command), make("button", { onclick: (e) => copy(command, e.target) }, "Copy")),
    needs && make("p", { class: "quiet" }, needs),
    ...(evidence ? evidence.tensors.flatMap(failedTensor) : []),
    evidence === false && make("p", { class: "quiet" }, "This case's worst elements and error map were left out to keep the page small. Its results file holds them."),
    ...(metrics.length ? [heading("Figures"), table("metrics", ["Tensor", ...index.figures], metrics, 1)] : []),
    ...(index.devices.length > 1 ? [heading("On each device"), onEachDevice(rows, row)] : []),
    ...(evidence?.printed ? [heading("What the kernel printed"), make("pre", {}, evidence.printed)] : []),
  ];
}

// Never another device's result in place of the one that was asked for.
function describeAbsence(id, device, rows) {
  if (!rows.length) return [make("p", {}, "This report holds no such case."), facts(index.devices.map((name) => [name, selectionOf(name)]))];
  const said = `${device} has no result of this case: ${absence(device, field(rows[0], "op"))}. `;
  return [make("p", { class: "message" }, said, make("span", { class: "quiet" }, selectionOf(device))), heading("On each device"), onEachDevice(rows, null)];
}

async function showCase(id, device) {
  const [place, asked] = [placeOfId.get(id), location.hash];
  const rows = [...gravestFirst.filter((row) => index.case[row] === place)];
  const row = (shownRow = rows.find((other) => !device || field(other, "device") === device) ?? null);
  const body = row === null ? describeAbsence(id, device, rows) : await describe(row, rows);
  if (location.hash !== asked) return;
  const button = (label, onclick) => make("button", { onclick }, label);
  const inList = readAddress().section === "cases" && list.rows.includes(row);
  const status = row === null ? make("span", { class: "badge none" }, "no result") : badge(field(row, "status"));
  const where = row === null ? device : field(row, "device");
  const pressed = panel.contains(document.activeElement) && document.activeElement.textContent;
  panel.replaceChildren(
    make(
      "header",
      {},
      make("span", {}, status, where && [" on ", make("b", {}, where)]),
      inList && [button("Previous", () => step(-1)), button("Next", () => step(1))],
      button("Copy link", (event) => copy(location.href, event.target)),
      button("Close", closeCase),
    ),
    make("div", { class: "body" }, make("h2", { id: "case-title" }, id), body),
  );
  if (!panel.open) panel.showModal();
  panel.tabIndex = -1;
  ([...panel.querySelectorAll("header button")].find((each) => each.textContent === pressed) ?? panel).focus();
  panel.scrollTop = 0;
}
