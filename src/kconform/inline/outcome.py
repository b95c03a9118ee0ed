"""What `kconform.check` gives: the results, and a table of them as text and as HTML."""

from __future__ import annotations

import html
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kconform.results.records import STATUSES, Result, Run
from kconform.results.scope import Scope, finding_lines, is_finding, worst_ratio
from kconform.text import clean, count, figure

if TYPE_CHECKING:
    import pandas as pd

_MOST_SHOWN = 4
_COLUMNS = ("case", "dtype", "status", "check", "ratio", "message", "values", "layouts", "seconds")


class CheckOutcome:
    def __init__(self, title: str, run: Run, results: Sequence[Result]) -> None:
        self.results = list(results)
        """The result lines, as in a results file."""
        self._title, self._run, self._scope = title, run, Scope.of(run, results)

    @property
    def ok(self) -> bool:
        """No findings, and something was verified."""
        return self._scope.is_clean

    @property
    def findings(self) -> list[Result]:
        return [each for each in self.results if is_finding(each, self._scope.require_all)]

    def to_pandas(self) -> pd.DataFrame:
        """A row for each case, with its sizes and options. `ratio` is its worst error over the limit."""
        import pandas as pd

        rows = [
            {**each["shapes"], **each["params"], **each, "ratio": worst_ratio(each)} for each in self.results
        ]
        settings = dict.fromkeys(name for each in self.results for name in (*each["shapes"], *each["params"]))
        return pd.DataFrame(rows, columns=list(dict.fromkeys([*_COLUMNS, *settings])))

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = self._table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]
        table = "\n".join(f"  {line}".rstrip() for line in lines)
        return "\n\n".join([f"{self._headline}\n{' '.join(self._scope.sentences)}", table, *self._details()])

    def _repr_html_(self) -> str:
        heading, *rows = (list(map(html.escape, row)) for row in self._table())
        return "".join(
            [
                f"<p><b>{html.escape(self._headline)}</b></p>",
                f"<p>{html.escape(' '.join(self._scope.sentences))}</p>",
                f"<table><tr><th>{'</th><th>'.join(heading)}</th></tr>",
                *(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows),
                "</table>",
                *(
                    f'<pre style="white-space: pre-wrap">{html.escape(each)}</pre>'
                    for each in self._details()
                ),
            ]
        )

    @property
    def _headline(self) -> str:
        return clean(f"{self._title}: {self._scope.headline}")

    def _table(self) -> list[list[str]]:
        statuses = [each for each in STATUSES if self._scope.statuses[each]]
        rows = [["dtype", *statuses, "worst error / limit"]]
        for dtype in dict.fromkeys(each["dtype"] for each in self.results):
            own = [each for each in self.results if each["dtype"] == dtype]
            tally = Counter(each["status"] for each in own)
            ratios = [ratio for each in own if (ratio := worst_ratio(each)) is not None]
            rows.append(
                [dtype, *(str(tally[each]) for each in statuses), figure(max(ratios)) if ratios else ""]
            )
        return rows

    def _details(self) -> list[str]:
        if "unavailable" in self._run:
            return [clean(self._run["unavailable"])]
        # One of each kind first, so that a common fault does not crowd out the others.
        kinds = {(each["status"], each["check"], each["dtype"]): each for each in reversed(self.findings)}
        shown = [each for each in self.findings if each in kinds.values()][:_MOST_SHOWN]
        details = ["\n".join([each["case"], *finding_lines(each)]).replace("\n", "\n  ") for each in shown]
        if rest := len(self.findings) - len(shown):
            details.append(f"And {count(rest, 'more finding')}: see .findings.")
        declined = Counter(each["message"] for each in self.results if each["status"] == "unsupported")
        details += [f"{times} unsupported: {reason}" for reason, times in declined.most_common(3)]
        return list(map(clean, details))
