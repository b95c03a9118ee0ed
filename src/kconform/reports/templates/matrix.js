// The table of ops by device: what it shows, its header, and the arrow keys.

const matrix = byId("matrix");
const matrixChoices = byId("matrix-choices");
const isShown = (element) => element.offsetParent !== null;

// The matrix is one stop for Tab; the arrow keys move within it.
let tabStop = null;
function moveTabStop(link) {
  if (tabStop) tabStop.tabIndex = -1;
  tabStop = Object.assign(link, { tabIndex: 0 });
}

function showMatrix(state) {
  const { show, only } = matrixChoices.elements;
  if (only) matrix.classList.toggle("only-findings", (only.checked = state.has("only")));
  if (show) {
    show.value = state.get("show") ?? "";
    show.selectedIndex = Math.max(show.selectedIndex, 0);
    for (const cell of matrix.querySelectorAll("[data-slice]")) cell.hidden = cell.dataset.slice !== show.value;
  }
  moveTabStop([...matrix.querySelectorAll("th a")].find(isShown));
  placeHeader();
}

function moveInMatrix(link, key) {
  const cell = link.parentNode;
  const cellsOf = (line) => [...line.cells].filter(isShown);
  const own = cellsOf(cell.parentNode);
  const column = [...matrix.tBodies[0].rows].filter(isShown).map((line) => cellsOf(line)[own.indexOf(cell)]);
  const ahead = (cells) => cells.slice(cells.indexOf(cell) + 1);
  const path = {
    ArrowRight: ahead(own),
    ArrowLeft: ahead(own.toReversed()),
    ArrowDown: ahead(column),
    ArrowUp: ahead(column.toReversed()),
    Home: own,
    End: own.toReversed(),
  }[key];
  path?.find((other) => other?.firstElementChild)?.firstElementChild.focus();
  return Boolean(path);
}

function placeHeader() {
  const frame = matrix.parentNode;
  const fits = frame.classList.toggle("fits", matrix.offsetWidth <= frame.offsetWidth - 10);
  const covered = document.querySelector(".top").offsetHeight - frame.getBoundingClientRect().top;
  matrix.tHead.style.top = fits ? "var(--top)" : `${Math.max(0, Math.min(covered - 1, frame.offsetHeight))}px`;
}

if (matrix) {
  for (const link of matrix.querySelectorAll("a")) link.tabIndex = -1;
  moveTabStop(matrix.querySelector("a"));
  matrix.addEventListener("focusin", ({ target }) => moveTabStop(target));
  matrixChoices.addEventListener("input", () => go(addressOf("ops", Object.fromEntries(new FormData(matrixChoices)))));
  placeHeader();
  for (const event of ["resize", "scroll"]) addEventListener(event, placeHeader, { passive: true });
}
