// Turns the filters and the words of a search into tests of a row.

const placeOfId = new Map(index.ids.map((id, place) => [id, place]));
const deviceNumber = (name) => index.devices.indexOf(name);

function columnTest(name, accepts) {
  const { codes, names } = index.columns[name];
  const accepted = names.map(accepts);
  return (kind) => accepted[codes[kind]];
}

// Tests of kinds are run once for each kind, not for each row.
function rowTest(kindTest) {
  const accepted = Uint8Array.from(index.columns.op.codes, (_, kind) => kindTest(kind));
  return (row) => accepted[index.kind[row]];
}

// The columns in which a row can have several values.
const SEPARATORS = { flags: " ", promise: " ", change: "\n", what: "\n" };

function filterTest(name, wanted) {
  if (name === "q") return searchTest(wanted);
  if (name === "status" && wanted === "findings") return rowTest(columnTest("finding", Boolean));
  const choices = ["dtype", "status", "promise"].includes(name) ? [wanted, ...wanted.split(",")] : [wanted];
  const values = (text) => (name in SEPARATORS ? text.split(SEPARATORS[name]) : [text]);
  return rowTest(columnTest(name, (text) => values(text).some((value) => choices.includes(value))));
}

// An id as it is pasted: alone, in a command, as DEVICE::ID from pytest.html, or as FILE::ID[BACKEND] from pytest.
function pastedId(query) {
  const text = query.trim();
  const [, before = "", last, bracketed] = text.match(/^(?:(.*)::)?(.*?)(?:\[([^[]*)\])?$/s);
  const id = [text, last, ...text.split(/::|[\s"'`[\]]+/)].find((each) => placeOfId.has(each));
  if (id === undefined) return null;
  const named = index.devices.filter((name) => name === before || name === bracketed);
  const devices = named.length ? named : index.devices.filter((_, number) => index.backends[number] === bracketed);
  return { id, devices: devices.length ? devices : index.devices };
}

// What the page says of each value of a column.
const WORDING = {
  op: (op) => `${op} ${index.families[op] ?? ""}`,
  status: (status) => `${status} ${index.looks[status][0]}`,
  group: (group) => (group ? index.groups[group - 1][0] : ""),
  change: (kinds) => kinds.split("\n").map((kind) => index.changes[kind]).join(" "),
  finding: (yes) => yes && "findings",
  flags: (flags) => (flags.includes("lenient") ? `${flags} by own tolerance` : flags),
  ...Object.fromEntries(["device", "dtype", "check", "message", "function", "remarks", "what"].map((name) => [name, String])),
};

function wordPattern(word) {
  const literal = word.replace(/[.+?^${}()|[\]\\]/g, "\\$&").replaceAll("=", "[=:]").replace(/\*+/g, "[^]*?");
  // float16 is no part of bfloat16, nor is rows:1 of rows:100.
  const whole = Object.hasOwn(index.spellings, word) ? `(?<![a-z])(?:${literal}|${index.spellings[word]})(?![a-z\\d])` : literal;
  return new RegExp(/[=:]\d+$/.test(word) ? `${whole}(?![\\d.])` : whole, "i");
}

function searchTest(query) {
  const pasted = pastedId(query);
  if (pasted) {
    const onDevice = rowTest(columnTest("device", (name) => pasted.devices.includes(name)));
    const place = placeOfId.get(pasted.id);
    return (row) => index.case[row] === place && onDevice(row);
  }
  const words = query.toLowerCase().replaceAll(" = ", "=").split(/\s+/).map((word) => word.replace(/(?<=.),$/, ""));
  const tests = words.filter(Boolean).map((word) => {
    const pattern = wordPattern(word);
    const inId = index.ids.map((id) => pattern.test(id));
    const columns = Object.entries(WORDING).map(([name, said]) => columnTest(name, (value) => pattern.test(said(value))));
    const inColumns = rowTest((kind) => columns.some((test) => test(kind)));
    return (row) => inId[index.case[row]] || inColumns(row);
  });
  return (row) => tests.every((test) => test(row));
}

function rowsMatching(filters) {
  const tests = Object.entries(filters).map(([name, wanted]) => filterTest(name, wanted));
  return tests.reduce((rows, test) => rows.filter(test), gravestFirst);
}

// By status, then by error over limit. Each row is packed into one number, which sorts far faster.
const gravestFirst = (() => {
  const { codes, names } = index.columns.status;
  const gravity = names.map((name) => Object.keys(index.looks).indexOf(name));
  const ratioBits = new Uint32Array(Float32Array.from(index.ratio.map((ratio) => magnitude(ratio) ?? 0)).buffer);
  const keys = new Float64Array(ratioBits.length);
  const span = 2 ** 24;
  for (let row = 0; row < keys.length; row++) {
    keys[row] = ((gravity[codes[index.kind[row]]] + 1) * span - 1 - (ratioBits[row] >>> 7)) * span + row;
  }
  return new Uint32Array(keys.sort().map((key) => key % span));
})();
