"""The results file of one watched process, and the calls that are saved beside it."""

from __future__ import annotations

import sys
import time
from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from kconform import __version__
from kconform.capture.call import Call
from kconform.capture.judging.result_lines import case_id, result_line
from kconform.capture.judging.verdicts import judge_call
from kconform.capture.options import Options
from kconform.capture.saved import FOLDER, SUFFIX, save, saved_size
from kconform.errors import InputError
from kconform.results.records import FORMAT, Outcome, Result, Run, outcome
from kconform.results.store import encode, selection_hash
from kconform.results.writer import ResultsWriter
from kconform.suite.discovery import Suites
from kconform.text import clean, count, slug

# A wrong call costs 24 noisy runs, and a wrong kernel may be called a million times.
_MOST_WRONG = 10
_ENOUGH = f"{_MOST_WRONG} of its calls were already beyond the limits"
_PROGRESS_SECONDS = 10


class Ledger:
    def __init__(self, options: Options, suites: Suites, process: Mapping[str, Any]) -> None:
        """`process` is how the watched process introduced itself."""
        self._options, self._suites, self._out = options, suites, Path(options.out)
        self._header = self._first_line(process)
        self._writer = self._open(process)
        self._wrong: Counter[tuple[str, str]] = Counter()
        self._imprecise: Counter[tuple[str, str]] = Counter()
        self._unjudged: Counter[tuple[str, str]] = Counter()
        self.calls = 0
        self.refused: Mapping[tuple[str, str], int] = {}
        """The calls that the watched process did not send, by function and reason."""
        self._judged = 0
        # Calls that pass may take a quarter of the disk budget as lines, and a quarter as saved calls.
        self._room = {"lines": options.disk_bytes // 4, "passed": options.disk_bytes // 4}
        self._room["wrong"] = options.disk_bytes // 2
        self._said = time.monotonic()

    def add(self, call: Call) -> None:
        if call.device != "cpu" and self._header["device"] == "cpu":
            self._header["device"] = call.device
        verdict = self._verdict(call)
        if verdict["status"] == "unsupported":
            self._unjudged[call.function, verdict["message"]] += 1
            is_repeat = self._unjudged[call.function, verdict["message"]] > 1 and not call.is_first
            if is_repeat and "nonfinite" not in call.context:
                return
        else:
            self._judged += 1
        name = case_id(call, self._header["label"], len(self._writer.written) + 1)
        self._write(result_line(self._header["backend"], name, call, verdict), call)
        if time.monotonic() - self._said > _PROGRESS_SECONDS:
            wrong = self._wrong.total()
            self._say(f"judged {self._judged:,} of {count(self.calls, 'call')} so far; {wrong:,} wrong")

    def close(self, is_whole: bool) -> None:
        unjudged = Counter(self.refused) | self._unjudged
        self._header["watch"] |= {
            "calls": self.calls,
            "judged": self._judged,
            "unjudged": [[*key, calls] for key, calls in unjudged.items()],
        }
        if is_whole:
            written = self._writer.written
            self._header |= {"planned": len(written), "selection_hash": selection_hash(written)}
        self._writer.restate(self._header)
        self._writer.close()

    def _verdict(self, call: Call) -> Outcome:
        kind = (call.function, call.dtype)
        is_news = call.is_first or "nonfinite" in call.context
        if self._wrong[kind] >= _MOST_WRONG or (self._imprecise[kind] >= _MOST_WRONG and not is_news):
            return outcome("unsupported", _ENOUGH)
        verdict = judge_call(call, self._suites, figures=call.is_first)
        if verdict["status"] == "failed":
            if culprits := sorted({function for function, _ in self._wrong} & {*call.inner}):
                return outcome("unsupported", f"it calls {culprits[0]}, which is wrong")
            if not self._wrong:
                place = call.context.get("module") or call.context.get("line")
                self._say(f"{call.function} is wrong, in {place}")
            self._wrong[kind] += 1
        elif verdict["status"] == "xfailed":
            self._imprecise[kind] += 1
        return verdict

    def _write(self, line: Result, call: Call) -> None:
        is_notable = line["status"] in ("failed", "xfailed") or "nonfinite" in line
        if line["status"] != "unsupported" and (is_notable or call.is_first):
            self._save(line, call, "wrong" if line["status"] == "failed" else "passed")
        self._room["lines"] -= len(encode(line))
        # With --require-all, an unjudged call is a finding, so the first of its kind is never dropped.
        is_first_unjudged = self._unjudged[call.function, line["message"]] == 1
        if is_notable or is_first_unjudged or self._room["lines"] > 0:
            self._writer.write(line)

    def _save(self, line: Result, call: Call, share: str) -> None:
        path = Path(FOLDER, line["case"] + SUFFIX)
        if (size := saved_size(call)) <= self._room[share]:
            try:
                self._room[share] -= max(size, save(call, line["status"], self._out / path))
                line["saved"] = path.as_posix()
            except InputError as error:
                line["warnings"] = [*line.get("warnings", ()), f"it was not saved: {error}"]
        elif line["status"] == "failed":
            line["warnings"] = [*line.get("warnings", ()), "it was not saved: see --disk"]

    def _say(self, text: str) -> None:
        self._said = time.monotonic()
        who = "" if self._header["label"] == self._options.label else f" ({self._header['label']})"
        print(clean(f"kconform{who}: {text}"), file=sys.stderr, flush=True)

    def _first_line(self, process: Mapping[str, Any]) -> Run:
        options, session = self._options, process["session"]
        header: Run = {
            "kind": "run",
            "format": FORMAT,
            "kconform": __version__,
            "backend": options.backend or "watch",
            "label": options.label,
            "started": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            "device": options.device or "cpu",
            "device_name": session.device_name,
            "versions": {name: str(version) for name, version in session.versions.items()},
            "precision": session.precision,
            "emulation": session.emulation,
            "patches": session.patches,
            "suite_hash": "",
            "backend_hash": "",
            "level": "standard",
            "shard": None,
            "rerun": ["kconform", "repro", *options.rerun],
            "watch": {key: process[key] for key in ("program", "pid", "rank")},  # type: ignore[typeddict-item]
        }
        header["watch"]["id"] = Path(options.address).parent.name
        return header | {"require_all": True} if options.require_all else header

    def _open(self, process: Mapping[str, Any]) -> ResultsWriter:
        """The first process of a rank gets the plain name. Others, such as data loaders, add their pids."""
        if process["rank"] is not None:
            self._header["label"] += f"-rank{process['rank']}"
        try:
            return ResultsWriter(self._out / f"{slug(self._header['label'])}.jsonl", self._header, False)
        except InputError:
            self._header["label"] += f"-pid{process['pid']}"
            return ResultsWriter(self._out / f"{slug(self._header['label'])}.jsonl", self._header, False)
