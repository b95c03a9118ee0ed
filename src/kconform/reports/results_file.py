"""One results file: what its first line says, and whether its results add up to that."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from kconform.errors import InputError, Place
from kconform.reports.rows import mapping, texts_of
from kconform.results.store import MALFORMED, read_run, selection_hash
from kconform.text import clean, count, one_line

File = TypeVar("File", bound="ResultsFile")
MAX_SHARDS = 100_000
# The options that change what a verdict means.
_OPTIONS = ("seed", "require_all", "no_fallback", "hosts")
_SELECTING = {"paths": "", "ops": "--op", "tags": "--tag", "ids": "--case", "keyword": "-k", "markexpr": "-m"}
_VALUES_SHOWN = 12


class ResultsFile:
    def __init__(self, path: Path) -> None:
        self.path, self.header = path, read_run(path)
        run: dict[str, Any] = dict(self.header)
        self.kconform = one_line(clean(run.get("kconform")))
        self.title = clean(Path(path.resolve().parent.name, path.name))
        self.backend = one_line(clean(run.get("backend") or run.get("label") or path.stem))
        self.label = one_line(clean(run.get("label") or self.backend))
        self.device = clean(run.get("device"))
        self.hardware = one_line(clean(run.get("device_name") or self.device))
        self.started = clean(run.get("started"))
        # A profile has cases of its own, and covers no level of the suite.
        self.level = "" if "profile" in run else clean(run.get("level"))
        self.suite_hash = clean(run.get("suite_hash"))
        self.selection_hash = clean(run.get("selection_hash"))
        self.whole_selection_hash = clean(run.get("whole_selection_hash"))
        self.backend_hash = clean(run.get("backend_hash"))
        self.unavailable = clean(run.get("unavailable"))
        self.is_watch = "watch" in run
        # The merge fills these in.
        self.contradicted: list[str] = []
        self.cases: Counter[str] = Counter()
        self.ops: set[str] = set()
        self.finished = 0
        try:
            self.planned = None if run.get("planned") is None else int(run["planned"])
            # Unlike a flag that is off, a seed of 0 is a choice.
            given = [key for key in _OPTIONS if run.get(key) is not None and run[key] is not False]
            self.options = mapping({key: run[key] for key in given})
            self.options |= {"promises": " ".join(texts_of(run["promises"]))} if run.get("promises") else {}
            ops = (run.get("search") or {}).get("ops", {}).values()
            self.triples = (
                tuple(sum(int(op[key]) for op in ops) for key in ("covered", "triples")) if ops else None
            )
            """Those that a search covered, and all."""
            self.replaced_references = mapping(run.get("replaced_references"))
            if not all(isinstance(marks, str) for marks in run.get("retired", {}).values()):
                raise ValueError('"retired" must give a text for each op')
            self.families = mapping(run.get("families"))
            self.selection = None if run.get("selection") is None else _as_typed(run["selection"])
            """What narrowed the level, in the words of a command. None if the file does not say."""
            self.suite_ops = [] if self.is_watch else texts_of(run.get("suite_ops"))
            self.kernels = None if run.get("kernels") is None else set(texts_of(run["kernels"]))
            self.versions = mapping(run.get("versions"))
            self.precision = mapping(run.get("precision"))
            self.emulation = texts_of(run.get("emulation"))
            self.patches = texts_of(run.get("patches"))
            seed = ["--seed", str(self.options["seed"])] if "seed" in self.options else []
            self.rerun_words = texts_of(run.get("rerun")) or [
                "kconform",
                "repro",
                "--backend",
                self.backend,
                *seed,
            ]
            self.rerun = shlex.join(self.rerun_words)
            self.shard, self.shards = map(int, run.get("shard") or (1, 1))
            if not 1 <= self.shard <= self.shards <= MAX_SHARDS:
                raise ValueError(f"there is no shard {self.shard}/{self.shards}")
        except MALFORMED as error:
            raise InputError(f'the "run" line is malformed: {error}', Place(path, 1)) from None

    @property
    def settings(self) -> dict[str, Any]:
        return self.options | self.versions | self.precision

    @property
    def selection_text(self) -> str:
        if self.is_watch or self.triples:
            return "the calls of a watched script" if self.is_watch else "cases drawn by a search"
        if "profile" in self.header and self.selection:
            return self.selection
        level = f"{self.level} level" if self.level else "unknown level"
        if self.selection is None:
            return f"{level} (the file does not say what was selected)"
        return f"{level}, {self.selection or 'every case'}"

    @property
    def software(self) -> str:
        return repr(
            (sorted(self.versions.items()), sorted(self.precision.items()), self.emulation, self.patches)
        )

    @property
    def cut_short(self) -> bool:
        return self.finished < (self.planned or 0)

    def damage(self) -> str:
        """Why the lines cannot be those that one run wrote; empty if they can."""
        if self.contradicted:
            results, example = count(len(self.contradicted), "result"), clean(self.contradicted[0])
            return f"was edited: in {results}, such as {example}, the figures contradict the status"
        if doubled := [case for case, times in self.cases.items() if times > 1]:
            return f"holds {count(len(doubled), 'case')} more than once, such as {clean(doubled[0])}"
        right_cases = self.selection_hash == selection_hash(self.cases)
        if self.planned is None:
            return "" if right_cases else "does not say how many cases were planned, so it may be cut short"
        if len(self.cases) > self.planned:
            return f"holds {count(len(self.cases), 'case')}, but its run planned {self.planned:,}"
        if len(self.cases) == self.planned and self.selection_hash and not right_cases:
            return "holds other cases than its run planned"
        return ""

    def rerun_command(self, case: str) -> str:
        return f"{self.rerun} {shlex.quote(case)}"


def _as_typed(selection: dict[str, Any]) -> str:
    parts, typed = [], {**selection}
    found = "model-sized cases" if typed.pop("model_sized", None) else ""
    for name, given in typed.items():
        values = texts_of(given)
        flag = _SELECTING.get(name, f"--{clean(name)}")
        parts += [f"{flag} {shlex.quote(value)}".strip() for value in values[:_VALUES_SHOWN]]
        if len(values) > _VALUES_SHOWN:
            parts.append(f"(and {len(values) - _VALUES_SHOWN:,} more)")
    return ", ".join(filter(None, [found, " ".join(parts).replace("--lf True", "--lf")]))


def split(files: Iterable[File], key: Callable[[File], object]) -> list[list[File]]:
    groups = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return list(groups.values())
