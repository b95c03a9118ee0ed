"""Runs `kconform from-model` on a config, and reads the cases that it wrote."""

import json
from dataclasses import dataclass

from click.testing import CliRunner

from kconform.cli import main
from kconform.suite.discovery import Suites
from kconform.suite.plan import load_cases
from kconform.suite.selection import Selection

SUITES = Suites()
SMALL = {
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "num_hidden_layers": 4,
    "max_position_embeddings": 512,
    "vocab_size": 1001,
}


def from_model(*arguments):
    return CliRunner().invoke(main, ["from-model", *map(str, arguments)], catch_exceptions=False)


@dataclass
class Written:
    text: str
    cases: list

    def of(self, op, named=""):
        """An op's cases. Those that were cut to fit a host come only when they are named."""
        cases = [each for each in self.cases if each.op == op and named in each.name]
        return [each for each in cases if each.name.endswith("_cut") == named.endswith("_cut")]

    def part(self, vision):
        return Written(self.text, [each for each in self.cases if ("_vision" in each.name) == vision])

    def values(self, op, *names, named=""):
        """The distinct values of those sizes and options among an op's cases."""
        settings = [{**each.shapes, **each.params} for each in self.of(op, named)]
        return {tuple(each[name] for name in names) if names[1:] else each[names[0]] for each in settings}

    def section(self, heading):
        """The comment under that heading, as one line."""
        body = self.text.partition(f"# {heading}")[2].partition("\n\n")[0].partition("\n#\n")[0]
        return " ".join(body.replace("\n#", " ").split())


def convert(folder, config, *options):
    """`config` is a mapping, a file's bytes, or None for the file that is in `folder`."""
    if config is not None:
        (folder / "config.json").write_bytes(
            config if isinstance(config, bytes) else json.dumps(config).encode()
        )
    ran = from_model(folder, *options)
    assert ran.exit_code == 0, ran.output
    (file := folder / "cases.yaml").write_text(ran.stdout, encoding="utf-8")
    return Written(ran.stdout, load_cases(SUITES, Selection([file], level="full")))
