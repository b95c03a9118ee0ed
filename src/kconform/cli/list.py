"""`kconform list`."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kconform.cli.options import run_options
from kconform.cli.selected_cases import PROFILE_HELP, selected_cases
from kconform.families import by_family
from kconform.flags import read_shard, split_names
from kconform.suite.discovery import Suites, is_suite
from kconform.suite.profiles import CORE, Profile, load_profile, profile_folders
from kconform.suite.selection import Selection, level_for, ops_meant
from kconform.text import clean, count
from kconform.worker.process import ask_once

if TYPE_CHECKING:
    from kconform.contract import Op


@click.command("list")
@click.argument("what", type=click.Choice(["ops", "cases", "backends", "profiles"]), default="ops")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path))
@run_options(
    "--op",
    "--level",
    "--tag",
    "--case",
    "--suite",
    "--shard",
    "--profile",
    "--feature",
    "--dtype",
    helps=PROFILE_HELP,
)
def command(
    what: str,
    paths: tuple[Path, ...],
    op: tuple[str, ...],
    level: str | None,
    tag: tuple[str, ...],
    case: tuple[str, ...],
    suite: tuple[str, ...],
    shard: str | None,
    profile: str | None,
    feature: tuple[str, ...],
    dtype: str | None,
) -> None:
    """Show the ops with their sizes and options, the cases' ids, the backends or the profiles.

    PATH is a suite; for cases, also a case file or folder; for profiles, also one's name or folder.
    """
    suites = Suites([*suite, *filter(is_suite, paths)])
    if what == "backends":
        _list_backends(suites)
    elif what == "profiles":
        named = [str(path) for path in paths if not is_suite(path)] + ([profile] if profile else [])
        for each in [load_profile(suites, name) for name in named or list(profile_folders(suites))]:
            _show_profile(each, dtype)
    elif what == "ops":
        _list_ops(suites, ops_meant(suites, split_names(op)) or suites.op_names())
    else:
        from kconform.suite.shards import shard_of

        level = level_for(level, case, profile)
        selection = Selection(paths, level, split_names(op), split_names(tag), case)
        cases = selected_cases(suites, selection, profile, feature, dtype)
        if shard:
            cases = shard_of(suites, cases, *read_shard(shard))
        click.echo("".join(f"{each.id}\n" for each in cases), nl=False)


def detail(label: str, text: str) -> None:
    """An indented line under a heading."""
    if text:
        click.echo(
            textwrap.fill(
                text,
                100,
                initial_indent=f"  {label + ':':<10}",
                subsequent_indent=" " * 12,
                break_on_hyphens=False,
            )
        )


def _list_ops(suites: Suites, names: list[str]) -> None:
    for number, (family, ops) in enumerate(by_family({op: suites.op(op).family for op in names}).items()):
        click.secho("\n" * bool(number) + f"== {family} ==", bold=True)
        for op in ops:
            _show_op(suites.op(op))


def _show_op(op: Op) -> None:
    from kconform.contract import Choice

    click.echo(f"{op.name}({', '.join(op.arguments)}) -> {', '.join(op.outputs)}")
    sizes = (name if size.default is None else f"{name}={size.default}" for name, size in op.shapes.items())
    detail("shapes", ", ".join(sizes))
    params = (
        f"{name}={'|'.join(param.choices) if isinstance(param, Choice) else str(param.default).lower()}"
        for name, param in op.params.items()
    )
    detail("params", ", ".join(params))
    detail("backward", ", ".join(op.differentiable))


def _show_profile(profile: Profile, dtype: str | None) -> None:
    with_cases = [name for name, feature in profile.features.items() if not feature.promise]
    required = profile.requirements(dtype, with_cases)
    click.secho(f"{profile.name}: {clean(profile.description)}".removesuffix(": "), bold=True)
    detail("digest", profile.digest)
    detail("dtypes", " or ".join(profile.dtypes))
    core = [each.case.op for each in required if each.parts == (CORE,)]
    detail("core", f"{count(len(core), 'case')} of {', '.join(sorted(set(core)))}")
    if profile.features:
        click.echo("  features, each with its own cases (+ those that need a second feature):")
    width = max(map(len, profile.features), default=0)
    for name, feature in profile.features.items():
        sizes = [len(each.parts) for each in required if name in each.parts]
        own = "promise" if feature.promise else f"{sizes.count(1):,}"
        shared = f"+{more:,}" if (more := len(sizes) - sizes.count(1)) else ""
        click.echo(f"    {name:<{width}} {own:>7} {shared:<5} {clean(feature.description)}".rstrip())
    click.echo()


def _list_backends(suites: Suites) -> None:
    for name in sorted(suites.modules("backends")):
        info = ask_once({"do": "describe", "suites": list(map(str, suites.private)), "backend": name})
        if "unavailable" in info:
            click.echo(f"{name}: cannot be loaded: {info['unavailable']}")
            continue
        click.echo(
            f"{name} (on {info['device']})" + (f": {info['description']}" if info["description"] else "")
        )
        detail("ops", ", ".join(sorted(info["kernels"])) or "none")
