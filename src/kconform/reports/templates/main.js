// Follows the address, and wires up the keyboard.

// Other sections' addresses leave the list and the matrix as they are.
function showState() {
  const { section, state } = readAddress();
  if (section === "cases" || !list.filters) showList(section === "cases" ? state : new Map());
  if (matrix && ["devices", "ops"].includes(section)) showMatrix(section === "ops" ? state : new Map());
  if (state.has("case")) showCase(state.get("case"), state.get("on"));
  else panel.close();
}

function arrive() {
  showState();
  const { section, state } = readAddress();
  if (state.has("case")) {
    if (byId(section) && !isInView(byId(section))) byId(section).scrollIntoView();
  } else if (!returnToOrigin()) goToTarget();
}

function closeCase() {
  const row = shownRow;
  go(address({ case: null, on: null }));
  if (readAddress().section === "cases" && focusRow(row)) return;
  if (document.activeElement.closest("main") === null || !isInView(document.activeElement)) goToTarget();
}

function step(direction) {
  const place = list.rows.indexOf(panel.open ? shownRow : Number(document.activeElement.dataset.row));
  const row = list.rows[place < 0 ? (list.page - 1) * PAGE : place + direction];
  if (row === undefined) return;
  if (!panel.open) focusRow(row);
  else if (readAddress().section === "cases" && place >= 0) go(rowAddress(row), { replace: true });
}

function onKey({ key, target }) {
  if (target.matches("select, input:not([type=checkbox])")) return false;
  if (target.closest("#matrix a") && moveInMatrix(target, key)) return true;
  if (key === "j" || key === "k") step(key === "j" ? 1 : -1);
  else if (key === "/" && !panel.open) {
    byId("cases").scrollIntoView();
    form.elements.q.select();
    form.elements.q.focus();
  } else return false;
  return true;
}

function bugReport(group) {
  const lines = [...group.querySelectorAll(".line")].map((line) => line.textContent);
  const details = [...group.querySelectorAll("dt")].map((term) => `${term.textContent}: ${term.nextSibling.textContent}`);
  return [...lines, "", ...details].join("\n");
}

function markSectionInView() {
  const links = [...document.querySelectorAll(".top nav a")];
  const current = links.findLast((link) => scrollY > 0 && byId(link.hash.slice(1))?.getBoundingClientRect().top < innerHeight / 3) ?? links[0];
  if (current.ariaCurrent) return;
  for (const link of links) link.ariaCurrent = link === current ? "location" : null;
  current.parentNode.scrollLeft = current.offsetLeft - innerWidth / 3;
}

addEventListener("hashchange", arrive);
addEventListener("scroll", markSectionInView, { passive: true });
addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey || event.altKey) && onKey(event)) event.preventDefault();
});
addEventListener("click", ({ target, ctrlKey, metaKey, shiftKey }) => {
  if (target === panel) closeCase();
  if (target.matches(".copy-group")) copy(bugReport(target.closest(".group")), target);
  const link = target.closest("a[href^='#']");
  if (!link || ctrlKey || metaKey || shiftKey) return;
  // A link to the address already shown fires no hashchange.
  if (link.href === location.href) goToTarget();
  else rememberOrigin(link);
});
panel.addEventListener("close", () => !panel.open && readAddress().state.has("case") && closeCase());

fillFilters();
const narrow = matchMedia("(max-width: 640px)");
narrow.onchange = () => narrow.matches && document.querySelectorAll("main .data:not(#results, .stack)").forEach(labelCells);
narrow.onchange();
// After a reload, the browser itself returns to the place.
if (location.hash && performance.getEntriesByType("navigation")[0]?.type === "navigate") arrive();
else showState();
markSectionInView();
