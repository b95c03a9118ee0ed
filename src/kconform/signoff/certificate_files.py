"""A certificate as JSON, as a page and in a few lines. This module needs no torch."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kconform.results.files import replacing
from kconform.text import clean, count, listed, one_line, slug

if TYPE_CHECKING:
    from jinja2 import Template

Certificate = dict[str, Any]
"""docs/signoff.md describes its keys."""

CONFORMS, FAILS, PART = "conforms", "fails", "part"
_STEM = "certificate"
_MOST_BYTES = 1 << 24


def headline(certificate: Certificate) -> str:
    profile, features = f"{certificate['profile']} in {certificate['dtype']}", certificate["features_claimed"]
    claim = f"{profile}, with {listed(features, limit=6)}" if features else profile
    label = one_line(certificate["label"], 60)
    if certificate["verdict"] == CONFORMS:
        return f"{label} conforms to {claim}"
    if certificate["verdict"] == FAILS:
        return f"{label} fails its claim to {claim}"
    shard = "{}/{}".format(*certificate["shard"])
    return f"{label}, shard {shard}: only a part of the claim to {claim}"


def tally(certificate: Certificate) -> str:
    cases = certificate["cases"]
    waived = f", and {cases['waived']:,} waived" if cases["waived"] else ""
    required = f"{count(cases['required'], 'required case')} of {count(certificate['ops'], 'op')}"
    return (
        f"{required}{' in this shard' if certificate['shard'] else ''}: {cases['passed']:,} passed{waived}."
    )


def explanation(certificate: Certificate) -> list[str]:
    """The lines under the headline."""
    lines = [tally(certificate), *certificate["refusals"]]
    lines += [
        f"Waiver {each['issue']}: {count(len(each['cases']), 'case')} of {each['op']} until {each['expires']}"
        for each in certificate["waivers"]
    ]
    if certificate["verdict"] == PART:
        lines.append("Nothing in this part is refused. `kconform verify` decides on all shards together.")
    return lines


def page(certificate: Certificate) -> str:
    return _template().render(certificate, headline=headline(certificate), tally=tally(certificate))


def write_certificate(certificate: Certificate, folder: Path, is_alone: bool, mark: str = "") -> Path:
    """Gives the page's path. A certificate that shares its folder has its label, and `mark`, in its name."""
    plain, own = folder / f"{_STEM}.json", folder / f"{_STEM}-{slug(certificate['label'] + mark)}.json"
    is_taken = plain.exists() and read_certificate(plain).get("label") != certificate["label"]
    path = plain if is_alone and not is_taken and not own.exists() else own
    with replacing(path) as data, replacing(path.with_suffix(".html")) as html:
        data.write(json.dumps(certificate, indent=1) + "\n")
        html.write(page(certificate))
    return path.with_suffix(".html")


def find_certificates(folders: Iterable[Path], suffix: str) -> list[Path]:
    found = (
        path
        for folder in folders
        for path in sorted(folder.rglob(f"{_STEM}*{suffix}"))
        if path.stem.partition("-")[0] == _STEM and path.is_file()
    )
    return list({path.resolve(): path for path in found}.values())


def read_text(path: Path) -> str:
    """Empty if it cannot be read."""
    with suppress(OSError, ValueError), path.open(encoding="utf-8-sig") as file:
        return file.read(_MOST_BYTES)
    return ""


def read_certificate(path: Path) -> Certificate:
    """Empty unless it is a JSON object. Its contents are not checked."""
    with suppress(ValueError, RecursionError):
        if isinstance(certificate := json.loads(read_text(path)), dict):
            return certificate
    return {}


def refusals_of(stated: Certificate) -> list[str]:
    """Of a certificate that was read, and so may hold anything."""
    refusals = stated.get("refusals")
    return list(map(clean, refusals)) if isinstance(refusals, list) else []


@cache
def _template() -> Template:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("kconform.signoff"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(counted=count, listed=listed, one_line=one_line, thousands="{:,}".format)
    return environment.get_template("certificate.html.j2")
