"""Waivers: known failures that a claim may carry, while they are few, tracked and not expired."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, timezone
from typing import Any

from kconform.results.records import Result
from kconform.signoff.refusal import Refusal, of_cases
from kconform.text import clean, count

_KEYS = ("issue", "expires", "reason")


def most_waived(required: int) -> int:
    """Of an op's cases: 1%."""
    return required // 100


def waiver_refusals(known_failures: Iterable[Result], required: Mapping[str, int]) -> Iterator[Refusal]:
    """`required` counts each op's cases in the whole claim."""
    today = datetime.now(timezone.utc).date()
    unwaived, expired, waived = {}, {}, Counter[str]()
    for result in known_failures:
        waivers = _waivers_of(result)
        if lacking := next(filter(None, map(_lacking, waivers or [{}])), None):
            unwaived[result["case"]] = f"a waiver needs `issue` and `expires`, and its entry lacks {lacking}"
            continue
        waived[result["op"]] += 1
        if (first := min(waivers, key=_last_day)) and _last_day(first) < today:
            expired[result["case"]] = f"the waiver for {first['issue']} expired on {first['expires']}"
    for kind, causes in (("known failures without a waiver", unwaived), ("expired waivers", expired)):
        if causes:
            yield of_cases(kind, causes)
    for op, cases in sorted(waived.items()):
        if cases > (most := most_waived(required[op])):
            share = f"{cases:,} of the {count(required[op], 'required case')} of {op}"
            yield Refusal("too many waivers", f"they cover {share}, and 1% allows {most:,}")


def list_waivers(known_failures: Iterable[Result]) -> list[dict[str, Any]]:
    """Each with its cases, the first to expire first."""
    cases = defaultdict(list)
    for result in known_failures:
        for waiver in _waivers_of(result):
            if not _lacking(waiver):
                cases[waiver["expires"], waiver["issue"], clean(result["op"]), waiver["reason"]].append(
                    result["case"]
                )
    return [
        {"op": op, "issue": issue, "expires": expires, "reason": reason, "cases": sorted(ids)}
        for (expires, issue, op, reason), ids in sorted(cases.items())
    ]


def is_waived(result: Result) -> bool:
    return result["status"] == "xfailed" and not any(map(_lacking, _waivers_of(result) or [{}]))


def _waivers_of(result: Result) -> list[dict[str, str]]:
    return [
        {key: clean(dict(each).get(key)).strip() for key in _KEYS} for each in result.get("waivers") or ()
    ]


def _lacking(waiver: Mapping[str, str]) -> str:
    present = {"`issue`": waiver.get("issue"), "`expires`": _last_day(waiver) > date.min}
    return " and ".join(name for name, is_there in present.items() if not is_there)


def _last_day(waiver: Mapping[str, str]) -> date:
    try:
        return date.fromisoformat(waiver.get("expires", ""))
    except ValueError:
        return date.min
