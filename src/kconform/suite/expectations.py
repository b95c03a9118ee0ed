"""Known failures: a backend's .expect.yaml, and what it makes of a result."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from kconform.backend import PROMISES
from kconform.contract.case import Case
from kconform.contract.distributions import NAMED_DISTRIBUTIONS
from kconform.contract.fields import means_nothing, read_flag, read_real
from kconform.contract.layouts import UPSTREAM
from kconform.contract.op import Op
from kconform.dtypes import dtype_name
from kconform.errors import InputError, Place, quoted, read_choice, unknown
from kconform.results.records import CHECKS, Result, Run, failed_checks
from kconform.suite.discovery import Suites
from kconform.suite.entry import read_dtype
from kconform.suite.yaml_tree import Node, load_documents

_KEYS = (
    "case",
    "where",
    "check",
    "message",
    "reason",
    "versions",
    "devices",
    "sometimes",
    "issue",
    "expires",
)
_CASE_FIELDS = ("op", "name", "dtype", "values", "seed", "backward")
_COMPARISON = re.compile(r"(?:%\s*([1-9]\d*)\s*)?(<=|>=|==|!=|<|>)\s*(\S+)")
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}

Condition = Callable[[Any, Mapping[str, Any]], bool]


@dataclass(frozen=True, eq=False)
class KnownFailure:
    place: Place
    patterns: Sequence[str]
    where: Mapping[str, Sequence[Condition]]
    checks: Sequence[str]
    message: str
    """Text that the failure's message must contain."""
    reason: str
    versions: Mapping[str, SpecifierSet]
    devices: Sequence[str]
    sometimes: bool
    """Whether the fault shows depends on the values, so some of the matched cases may pass."""
    issue: str = ""
    expires: str = ""
    """With `issue`, it makes the entry a waiver. The last day on which that holds, in ISO 8601."""

    def applies_to(self, run: Run) -> bool:
        names = (run["device"], run["device"].partition(":")[0], run["device_name"])
        on_device = any(fnmatchcase(name.lower(), glob.lower()) for name in names for glob in self.devices)
        versions = {_library_key(name): version for name, version in run["versions"].items()}
        return on_device and all(
            _within(versions.get(name), wanted) for name, wanted in self.versions.items()
        )

    def may_match(self, op: str) -> bool:
        """Whether a pattern could fit an id of that op's, which starts with the op."""
        starts = (re.split(r"[*?\[]", pattern)[0] for pattern in self.patterns)
        return any(f"{op}-".startswith(start) or start.startswith(f"{op}-") for start in starts)

    def matches(self, case: Case) -> bool:
        if not any(fnmatchcase(case.id, pattern) for pattern in self.patterns):
            return False
        settings = {**{name: getattr(case, name) for name in _CASE_FIELDS}, **case.shapes, **case.params}
        # `mask` may name an option and an operand: a condition holds if it is true of either.
        return all(
            any(
                holds(value, settings)
                for holds in conditions
                for value in _values_named(name, settings, case)
            )
            for name, conditions in self.where.items()
        )


def _values_named(name: str, settings: Mapping[str, Any], case: Case) -> list[Any]:
    if "*" in name:
        factors = _factors(name)
        # An op that lacks one of the sizes has no such product.
        return [math.prod(case.shapes[each] for each in factors)] if set(factors) <= set(case.shapes) else []
    layouts = case.layouts
    if name in settings:
        return [settings[name], *([layouts[name]] if name in layouts else [])]
    return [layouts.get(name, "contiguous")]


def _factors(product: str) -> list[str]:
    return [each.strip() for each in product.split("*")]


def _library_key(name: str) -> str:
    return name.lower().replace("_", "-")


def _within(version: str | None, wanted: SpecifierSet) -> bool:
    try:
        return version is not None and wanted.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return False


def expectation_files(suites: Suites, backend: str) -> list[Path]:
    """Every suite may add entries, so that a vendor can keep its own for a shipped backend."""
    alone = suites.backend_files.get(backend)
    stems = [alone.with_suffix("")] if alone else [root / "backends" / backend for root in suites.roots]
    paths = (Path(f"{stem}.expect.{suffix}") for stem in stems for suffix in ("yaml", "yml"))
    return list(filter(Path.is_file, paths))


def read_known_failures(path: Path, suites: Suites) -> list[KnownFailure]:
    # The standard entries speak of the standard ops, whatever a private suite replaces.
    suites = Suites() if suites.private and suites.is_standard(path) else suites
    entries = []
    for document in load_documents(path):
        listed: Node | None = document
        if not isinstance(document.value, list):
            listed = document.mapping("an expectation file", ["known_failures"]).get("known_failures")
        if listed and listed.value and not listed.is_empty:
            entries += [_read_entry(node, suites) for node in listed.items("known_failures")]
    return entries


def _read_entry(node: Node, suites: Suites) -> KnownFailure:
    fields = {key: each for key, each in node.mapping("a known failure", _KEYS).items() if not each.is_empty}
    for key in ("case", "check"):
        if key not in fields:
            raise node.error(f"a known failure needs `{key}`")
    if "reason" not in fields or not fields["reason"].text("reason").strip():
        raise node.error("a known failure needs a `reason`: say what is wrong in the kernel")
    versions = fields["versions"].mapping("versions") if "versions" in fields else {}
    return KnownFailure(
        place=node.place,
        patterns=fields["case"].read_all("case", str.strip),
        where=_read_where(fields["where"], suites) if "where" in fields else {},
        checks=fields["check"].read_all(
            "check", partial(read_choice, "check", choices=(*CHECKS, "crashed", "timeout"))
        ),
        message=fields["message"].text("message") if "message" in fields else "",
        reason=" ".join(fields["reason"].text("reason").split()),
        versions={_library_key(name): each.read(name, _read_versions) for name, each in versions.items()},
        devices=fields["devices"].read_all("devices", str.strip) if "devices" in fields else ["*"],
        sometimes="sometimes" in fields and fields["sometimes"].read("sometimes", read_flag),
        issue=" ".join(fields["issue"].text("issue").split()) if "issue" in fields else "",
        expires=fields["expires"].read("expires", _read_day) if "expires" in fields else "",
    )


def _read_day(text: str) -> str:
    # Only with the year first is the order of day and month certain. A spreadsheet adds a time.
    if match := re.fullmatch(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:[T ]\d\d?:.*)?", text.strip()):
        return date(int(match[1]), int(match[3]), int(match[4])).isoformat()
    raise ValueError(f"expected a date as YEAR-MONTH-DAY, such as 2027-03-31, got {quoted(text)}")


def _read_where(node: Node, suites: Suites) -> dict[str, list[Condition]]:
    ops = [suites.op(name) for name in suites.op_names()]
    products = {name: each for name, each in node.mapping("where").items() if "*" in name}
    for name, each in products.items():
        if cause := _product_error(_factors(name), ops):
            raise InputError(f"where: {quoted(name)}: {cause}", Place(node.file, each.key_line))
    settings = {name for op in ops for name in (*op.shapes, *op.params, *op.arguments)}
    where = node.mapping("where", sorted({*_CASE_FIELDS, UPSTREAM, *settings, *products}), "name")
    return {name: each.read_all(name, partial(_read_condition, name, ops)) for name, each in where.items()}


def _product_error(factors: Sequence[str], ops: Sequence[Op]) -> str | None:
    sizes = sorted({name for op in ops for name in op.shapes})
    for factor in factors:
        if factor not in sizes:
            return f"a product takes only sizes, as in batch*seq; {unknown('size', factor, sizes)}"
    return None if any(set(factors) <= set(op.shapes) for op in ops) else "no op has all of these sizes"


def _read_versions(text: str) -> SpecifierSet:
    try:
        return SpecifierSet(f"=={text.strip()}" if text.strip()[:1].isdigit() else text)
    except ValueError:
        raise ValueError(f"expected a version or a range such as '>=0.3,<0.4', got {quoted(text)}") from None


def _read_condition(name: str, ops: Sequence[Op], text: str) -> Condition:
    """A value, or a comparison such as `> 512`, `% 8 != 0`, `!= none` or `> seq_k`."""
    match = _COMPARISON.fullmatch(text.strip())
    if not match and text.strip().startswith(("%", "<", ">", "=", "!")):
        raise ValueError(f"cannot read the comparison {text!r}: write one like '> 512' or '% 8 != 0'")
    modulus, sign, operand = match.groups() if match else (None, "==", text.strip())
    # A misspelt value would match no case, and say nothing.
    if name == "dtype":
        operand = read_dtype(operand)
    elif name == "values":
        operand = read_choice("value distribution", operand, NAMED_DISTRIBUTIONS)
    elif "*" in name and not (match and any(operand in op.shapes for op in ops)):
        read_real(operand)
    elif match and "*" in operand:
        raise ValueError("a product of sizes goes before the colon, as in batch*seq: '> 64'")

    def holds(value: Any, settings: Mapping[str, Any]) -> bool:
        try:
            other = settings[operand] if match and operand in settings else _like(value, operand)
            return bool(_OPERATORS[sign](value % int(modulus) if modulus else value, other))
        except (TypeError, ValueError):
            return sign == "!=" and not modulus

    return holds


def _like(value: object, text: str) -> object:
    """`text` read as the kind of thing that `value` is."""
    if isinstance(value, str):
        return dtype_name(text) or (text if text == value else text.lower())
    if means_nothing(text):
        return None
    return read_flag(text) if isinstance(value, bool) else read_real(text)


def apply_known_failures(entries: Iterable[KnownFailure], case: Case, result: Result) -> None:
    """Turn an expected failure into `xfailed`, and a pass where one was expected into `xpassed`."""
    status = result["status"]
    if status == "passed":
        if entry := next((each for each in entries if _must_show(each, case, result)), None):
            message = (
                f"passed, but is listed as a known failure: remove or narrow the stale entry at {entry.place}"
            )
            result.update({"status": "xpassed", "reason": entry.reason, "message": message})
    elif status in ("failed", "crashed", "timeout"):
        # A vendor's waiver goes before the same fault's shipped entry, and before one that it renews.
        matching = [each for each in entries if each.matches(case)]
        matching.sort(key=lambda each: each.issue and each.expires, reverse=True)
        failed = failed_checks(result)
        findings: list[tuple[str, str]] = [(each["check"], each["message"]) for each in failed]
        excuses = [
            next((each for each in matching if check in each.checks and each.message in message), None)
            for check, message in findings or [(status, result["message"])]
        ]
        if all(excuses):
            used = list(dict.fromkeys(filter(None, excuses)))
            result.update(
                {"status": "xfailed", "reason": " ".join(dict.fromkeys(each.reason for each in used))}
            )
            if any(each.issue or each.expires for each in used):
                result["waivers"] = [
                    {"issue": each.issue, "expires": each.expires, "reason": each.reason} for each in used
                ]
        elif excuses[0]:
            # An entry excuses only the checks that it lists. What is new goes first.
            new = failed.pop(excuses.index(None))
            result.update({"check": new["check"], "message": new["message"], "also_failed": failed})


def _must_show(entry: KnownFailure, case: Case, result: Result) -> bool:
    if entry.sometimes or not entry.matches(case):
        return False
    made = {
        "gradients": case.backward and not result.get("forward_only"),
        "fallback": "fallback_check" in result,
        **{name: result.get("promises", {}).get(name) == "kept" for name in PROMISES},
    }
    return any(made.get(check, True) for check in entry.checks)
