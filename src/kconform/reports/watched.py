"""What a watch found, in the order in which a reader needs it. The terminal and the page both show this."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from kconform.errors import InputError, Place
from kconform.exit_codes import FINDINGS_MADE, NOT_VERIFIED
from kconform.results.records import Result, Run
from kconform.results.scope import Scope
from kconform.results.store import MALFORMED, read_results, read_run
from kconform.text import clean, count, listed, one_line

PRIVACY = "Saved calls hold real weights and prompts: share them as you would the model and its data."
_WRONG = ("failed", "crashed", "timeout")
_MOST_OPS = 12


@dataclass
class Section:
    title: str
    tone: str
    rows: list[tuple[str, str]] = field(default_factory=list)
    call: Result | None = None
    """Where it is about one call."""
    source: str = ""
    """The label of that call's results file."""


class Watched:
    """Made from results files alone."""

    def __init__(self, files: Sequence[Path]) -> None:
        self.files = list(files)
        self.notes: list[str] = []
        self._runs: list[Run] = []
        self._scopes: list[Scope] = []
        self._notable: list[tuple[Result, Run]] = []
        self._unjudged: dict[tuple[str, str], int] = {}
        self._judged_ops: set[str] = set()
        self._judged = self._calls = self._saved = 0
        for file in files:
            try:
                self._read(file)
                self._notable.sort(key=lambda pair: float(pair[0].get("time") or 0))
                list(self.lines())
            except MALFORMED as error:
                raise InputError(f"these results of a watch are malformed: {error!r}", Place(file)) from None

    def _read(self, file: Path) -> None:
        self._runs.append(run := _cleaned(read_run(file)))
        self._scopes.append(scope := Scope.of(run))
        facts, judged = run.get("watch", {}), 0
        unjudged: dict[tuple[str, str], int] = {}
        for result in read_results(file):
            scope.add(result)
            self._saved += "saved" in result
            if result["status"] in ("unsupported", "not_run", "error"):
                kind = (clean(_function(result)), clean(result["message"]))
                unjudged[kind] = unjudged.get(kind, 0) + 1
            else:
                judged += 1
                self._judged_ops.add(result["op"])
            if result["status"] in (*_WRONG, "xfailed") or "nonfinite" in result:
                self._notable.append((_cleaned(result), run))
        for function, reason, calls in facts.get("unjudged", ()):
            unjudged[function, reason] = max(int(calls), unjudged.get((function, reason), 0))
        for kind, calls in unjudged.items():
            self._unjudged[kind] = self._unjudged.get(kind, 0) + calls
        self._judged += max(judged, facts.get("judged", 0))
        self._calls += max(judged, facts.get("calls", 0))

    @property
    def first_wrong(self) -> Result | None:
        return next((result for result, _ in self._notable if result["status"] in _WRONG), None)

    @property
    def exit_code(self) -> int:
        if self.first_wrong:
            return FINDINGS_MADE
        if not self._judged or any(scope.unavailable for scope in self._scopes):
            return NOT_VERIFIED
        return int(not self._is_whole or any(scope.findings for scope in self._scopes))

    @property
    def _is_whole(self) -> bool:
        return all("planned" in run for run in self._runs)

    def sections(self) -> list[Section]:
        wrong = [pair for pair in self._notable if pair[0]["status"] in _WRONG]
        found = [_about(*wrong[0], "The first wrong call", "bad")] if wrong else []
        found += self._origins()
        first = {_op(result) for result, _ in wrong[:1]}
        others = [result for result, _ in wrong if _op(result) not in first]
        imprecise = [result for result, _ in self._notable if result["status"] == "xfailed"]
        if more := [result for result, _ in wrong[1:] if _op(result) in first]:
            found[0].rows.insert(-1, ("Also wrong", _where(more)))
        groups = [
            Section("Other wrong ops", "bad", _by_function(others)),
            Section("Beyond the limits, but so is torch's own CPU kernel", "known", _by_function(imprecise)),
            Section("Calls that nothing could judge", "warn", self._unjudged_rows()),
        ]
        return found + [each for each in groups if each.rows]

    def sentences(self) -> list[str]:
        processes = f", in {len(self.files)} processes" if len(self.files) > 1 else ""
        is_replay = any("replayed" in run.get("watch", {}) for run in self._runs)
        ops = count(len(self._judged_ops), "op")
        said = [f"Judged {self._judged:,} of {count(self._calls, 'call')}, of {ops}{processes}."]
        if is_replay:
            said = [f"Judged {count(self._judged, 'saved call')}, of {ops}."]
        for run in self._runs:
            if ending := run.get("watch", {}).get("ended"):
                said.append(f"The script {ending}. What was judged until then is kept.")
            elif "unavailable" in run:
                said.append(f"{run['backend']} cannot start: {run['unavailable']}")
            elif "planned" not in run:
                said.append(f"The results of {run.get('label')} are incomplete: some of its calls were lost.")
        for mode in sorted({mode for scope in self._scopes for mode in scope.reduced}):
            said.append(f"The limits of some products allow for {mode}.")
        if any(scope.require_all for scope in self._scopes):
            said.append("With --require-all, each call that did not pass is a finding.")
        return [
            *map(clean, dict.fromkeys(said)),
            *self.notes,
            *[PRIVACY] * bool(self._saved and not is_replay),
        ]

    @property
    def headline(self) -> str:
        if first := self.first_wrong:
            ops = {_op(result) for result, _ in self._notable if result["status"] in _WRONG}
            others = f", and {count(len(ops) - 1, 'other op')}" if len(ops) > 1 else ""
            return f"{_function(first)} is wrong{others}"
        if self.exit_code == NOT_VERIFIED:
            return "Nothing was judged"
        if not self.exit_code:
            return "No wrong call"
        is_required = self._is_whole and any(scope.require_all for scope in self._scopes)
        return "No wrong call, but " + ("not every call passed" if is_required else "the watch is incomplete")

    def lines(self) -> Iterator[str]:
        for section in self.sections():
            yield from ("", section.title + (f": {_function(section.call)}" if section.call else ""))
            width = min(40, max(len(name) for name, _ in section.rows))
            for name, text in section.rows:
                for at, line in enumerate(text.splitlines()):
                    yield clean(f"  {'' if at else name:<{width}}  {line}")
        yield from map(clean, ("", f"{self.headline}.", *self.sentences()))
        if self.files and (page := self.files[0].with_name("index.html")).exists():
            yield clean(f"Report: {page}")

    def show(self) -> None:
        click.echo("\n".join(self.lines()))

    def _origins(self) -> list[Section]:
        made = [pair for pair in self._notable if "nonfinite" in pair[0]]
        first = next((pair for pair in made if pair[0]["nonfinite"]["from_finite"]), None)
        nan = next((pair for pair in made if pair[0]["nonfinite"]["made"] == "NaN"), None)
        found = []
        for result, run in filter(None, [first, None if nan is first else nan]):
            origin = result["nonfinite"]
            what = "a NaN" if origin["made"] == "NaN" else "an infinity"
            inputs = "finite inputs" if origin["from_finite"] else "inputs with an infinity"
            found.append(_about(result, run, f"The first call that made {what} from {inputs}", "warn"))
        return found

    def _unjudged_rows(self) -> list[tuple[str, str]]:
        by_reason: dict[str, list[str]] = {}
        for (function, reason), calls in sorted(self._unjudged.items(), key=lambda item: -item[1]):
            by_reason.setdefault(reason, []).append(f"{function} ({calls:,})")
        return [
            (count(len(names), "op"), f"{listed(names, limit=_MOST_OPS)}: {one_line(reason)}")
            for reason, names in by_reason.items()
        ]


def _cleaned(value: Any) -> Any:
    """A script's paths, its modules' names and its errors may hold any bytes."""
    if isinstance(value, dict):
        return {clean(key): _cleaned(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_cleaned, value))
    return clean(value) if isinstance(value, str) else value


def _function(result: Result) -> str:
    return str(result.get("function") or result["op"])


def _op(result: Result) -> str:
    """An ATen op's overloads count as one, and so does each vendor's function."""
    return result["op"] if _function(result).startswith(result["op"]) else _function(result)


def _module(result: Result) -> str:
    name, kind = result.get("module"), result.get("module_type")
    return f"{name} ({kind})" if name and kind and kind != name else name or "outside any module"


def _argument(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_argument, value))}]"
    if not isinstance(value, Mapping):
        return str(value)
    layout = "" if value["layout"] == "contiguous" else f" with strides {value['strides']}"
    return f"{value['dtype']}{value['shape']}{layout}"


def arguments_of(result: Result) -> str:
    given = result.get("arguments", {}).items()
    return one_line(", ".join(f"{name}={_argument(each)}" for name, each in given), 600)


def _about(result: Result, run: Run, title: str, tone: str) -> Section:
    line, stack, label = result.get("line", ""), result.get("stack", []), run.get("label", "")
    is_backward = result.get("direction") == "backward"
    verdicts = {
        "passed": "none: the true result is the same",
        "unsupported": f"not known: {result['message']}",
    }
    process = run.get("watch", {})
    rows = [
        ("Module", _module(result) + (", in its backward" if is_backward else "")),
        ("Line", line + (" (the forward's)" if is_backward and line not in stack else "")),
        ("Called from", "\n".join(each for each in dict.fromkeys([*stack[:3], *stack[-2:]]) if each != line)),
        ("Error", verdicts.get(result["status"], result["message"])),
        ("Arguments", arguments_of(result)),
        ("Process", f"rank {process['rank']}" if process.get("rank") is not None else ""),
        ("Warning", "\n".join(result.get("warnings", ()))),
        ("Rerun", shlex.join([*run.get("rerun", ()), result["case"]]) if "saved" in result else ""),
    ]
    return Section(title, tone, [(name, text) for name, text in rows if text], result, label)


def _where(results: Sequence[Result]) -> str:
    modules = list(dict.fromkeys(each.get("module") or "no module" for each in results))
    return f"{count(len(results), 'call')}, in {listed(modules, limit=3)}"


def _by_function(results: Sequence[Result]) -> list[tuple[str, str]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(_function(result), []).append(result)
    return [
        (
            function,
            "\n".join(filter(None, [_where(calls), calls[0].get("line"), one_line(calls[0]["message"])])),
        )
        for function, calls in groups.items()
    ]
