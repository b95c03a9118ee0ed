// The address holds the whole state, so that any view can be linked to: #section?name=value&...

function readAddress() {
  const [section, ...query] = location.hash.slice(1).split("?");
  return { section: section || "devices", state: new URLSearchParams(query.join("?")) };
}

function addressOf(section, values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  return `#${section}${query && "?"}${query.replaceAll("%3A", ":")}`;
}

function address(changes) {
  const { section, state } = readAddress();
  return addressOf(section, { ...Object.fromEntries(state), ...changes });
}

// A page lists only so many groups of failures. The others are shown above their cases.
const groupAddress = (group) => addressOf(byId(`group-${group}`) ? "failures" : "cases", { group });

// Each step can be undone with Back, unless it replaces the step before.
function go(hash, { replace = false } = {}) {
  if (replace || hash === location.hash) history.replaceState(null, "", hash);
  else {
    rememberOrigin(document.activeElement);
    history.pushState(null, "", hash);
  }
  showState();
}

// Notes the control by which a view is left, so that Back can return to it.
function rememberOrigin(element) {
  const name = ["href", "id", "name"].find((attribute) => element.hasAttribute(attribute));
  if (!name || element.closest("dialog, .top")) return;
  const selector = `[${name}="${CSS.escape(element.getAttribute(name))}"]`;
  const nth = [...document.querySelectorAll(selector)].indexOf(element);
  history.replaceState({ selector, nth, top: element.getBoundingClientRect().top }, "");
}

function returnToOrigin() {
  const { selector, nth, top } = history.state ?? {};
  const origin = selector && document.querySelectorAll(selector)[nth];
  if (!origin) return false;
  history.replaceState(null, "");
  unfold(origin);
  origin.focus({ preventScroll: true });
  origin.scrollIntoView({ block: "nearest", inline: "nearest" });
  scrollBy(0, origin.getBoundingClientRect().top - top);
  return origin === document.activeElement && isInView(origin);
}

function unfold(element) {
  for (let inner = element; inner; inner = inner.parentElement) {
    if (inner.matches("details:has(> summary)") && !inner.firstElementChild.contains(element)) inner.open = true;
  }
}

function isInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function goToTarget() {
  const { section, state } = readAddress();
  const target = (section === "failures" && byId(`group-${state.get("group")}`)) || byId(section);
  if (!target) return;
  unfold(target);
  const stop = target.querySelector(":scope > summary") ?? Object.assign(target, { tabIndex: -1 });
  stop.focus({ preventScroll: true });
  target.scrollIntoView();
}
