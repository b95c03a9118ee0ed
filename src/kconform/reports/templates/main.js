// Follows the address, and wires up the controls and the keyboard.

function route({ scroll = false } = {}) {
  const { section, state } = readAddress();
  applyFilters(state);
  if (state.has("case")) {
    showCase(state.get("case"), state.get("on"));
  } else if (panel.open) {
    panel.close();
  } else if (scroll && byId(section)) {
    byId(section).tabIndex = -1;
    byId(section).focus({ preventScroll: true });
    byId(section).scrollIntoView();
  }
}

function replaceAddress(hash) {
  history.replaceState(null, "", hash);
  route();
}

function filterBy(values) {
  replaceAddress(address(Object.fromEntries(FILTERS.map((name) => [name, values(name)])), "cases"));
}

function step(direction) {
  const focused = document.activeElement.dataset.row;
  const place = list.rows.indexOf(panel.open ? shownRow : Number(focused));
  const row = list.rows[place < 0 ? list.start : place + direction];
  if (row === undefined) return;
  if (!panel.open) focusRow(row);
  else if (readAddress().section === "cases") replaceAddress(caseAddress(row));
}

function moveInMatrix(tile, key) {
  const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[key];
  if (!move) return false;
  let [line, column] = [tile.closest("tr").sectionRowIndex, tile.parentNode.cellIndex];
  for (let cell; (cell = byId("matrix").tBodies[0].rows[(line += move[0])]?.cells[(column += move[1])]); ) {
    if (cell.firstElementChild) {
      cell.firstElementChild.focus();
      break;
    }
  }
  return true;
}

function onKey({ key, target }) {
  if (target.closest("#filters")) return false;
  if (target.closest("#matrix a") && moveInMatrix(target, key)) return true;
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (key === "/" && !panel.open) {
    byId("cases").scrollIntoView();
    form.elements.q.focus();
  } else return false;
  return true;
}

function bugReport(group) {
  const lines = [...group.querySelectorAll(".line")].map((line) => line.textContent);
  const details = [...group.querySelectorAll("dt")].map((term) => `${term.textContent}: ${term.nextSibling.textContent}`);
  return [...lines, "", ...details].join("\n");
}

addEventListener("hashchange", () => route({ scroll: true }));
addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey || event.altKey) && onKey(event)) event.preventDefault();
});
addEventListener("click", ({ target }) => {
  if (target === panel) panel.close();
  if (target.matches(".copy-group")) copy(bugReport(target.closest(".group")), target);
  // A link to the address already shown fires no hashchange.
  if (target.closest("a")?.href === location.href) route({ scroll: true });
});
// The matrix is one stop for Tab; the arrow keys move within it.
byId("matrix")?.querySelectorAll("a").forEach((link, i) => (link.tabIndex = i ? -1 : 0));
panel.addEventListener("close", () => {
  if (panel.open) return;
  history.replaceState(null, "", address({ case: null, on: null }));
  if (readAddress().section === "cases") focusRow(shownRow);
});
form.addEventListener("input", () => filterBy((name) => form.elements[name].value));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  focusRow(list.rows[0]);
});
byId("clear").onclick = () => filterBy(() => "");
byId("earlier").onclick = () => showPage(list.start - PAGE);
byId("later").onclick = () => showPage(list.start + PAGE);

fillFilters();
route({ scroll: true });
