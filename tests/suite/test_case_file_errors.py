"""Each error names the file, the line, the cause and the nearest valid name."""

import pytest

from kconform.suite import yaml_tree

GOOD = """\
op: rms_norm
cases:
  - name: a
    shapes: {batch: 1, seq: 2, hidden: 8}
    dtypes: float32
"""
MANY = str(list(range(1, 1001)))


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("rms_norm", "rmsnorm", 1, "did you mean 'rms_norm'?"),
        ("cases", "case", 2, "did you mean 'cases'?"),
        ("dtypes", "dtype", 5, "did you mean 'dtypes'?"),
        ("hidden", "hiden", 4, "did you mean 'hidden'?"),
        ("hidden: 8", "hidden:8", 4, "a colon needs a space"),
        (", hidden: 8", "", 4, "needs the size 'hidden'"),
        ("8", "0", 4, "at least 1"),
        ("8", "8.5", 4, "whole number"),
        ("8", "[1,024]", 4, "ambiguous"),
        ("8", "'1,024'", 4, "ambiguous"),
        ("8", "[]", 4, "empty list"),
        ("8", "[[8]]", 4, "single value"),
        ("8", "9" * 5000, 4, "finite"),
        ("8}", "8", 5, "starts on line 4"),
        ("float32", "flaot32", 5, "did you mean 'float32'?"),
        ("float32", "torch.float16, torch.float32", 5, "several values need [brackets]"),
        ("float32", "float32\n    name: b", 6, "duplicate key 'name', first given on line 3"),
        ("float32", "float32\n    params: {eps: .nan}", 6, "eps: expected a number"),
        ("float32", "float32\n    params: {esp: 1}", 6, "did you mean 'eps'?"),
        ("float32", "float32\n    values: larg", 6, "did you mean 'large'?"),
        (
            "float32",
            "float32\n    layouts: {weight: transposed}",
            3,
            "not a tensor that can take that layout",
        ),
        ("float32", "float32\n    tolerance: 0.1", 6, "such as {atol"),
        ("float32", "float32\n    tolerance: {atol: -1}", 6, "negative"),
        ("float32", "float32\n    exclude: {hidden: 8}", 3, "no case left"),
        ("float32", "float32\n    tags: *smoke", 6, "names no anchor"),
        ("float32", "float32\n    tags: &loop [*loop]", 6, "names no anchor"),
        ("float32", "float32\x00", 5, "not allowed"),
        ("    dtypes", "\tdtypes", 5, "spaces, not tabs"),
        ("op:", "```yaml\nop:", 1, "Markdown"),
        (GOOD, "# nothing yet\n", 1, "the file is empty"),
        (GOOD, GOOD + GOOD.partition("cases:\n")[2], 6, "also made at"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_mistake(files, old, new, line, words):
    error = files.error(GOOD.replace(old, new))
    assert (error.place.file, error.place.line) == (files.path, line), error
    assert words in error.cause


@pytest.mark.parametrize(
    ("selection", "words"),
    [
        ({"level": "smoke"}, "need --level standard"),
        ({"ops": ["ffn"]}, "no case in the selected files matches ffn"),
        ({"ops": ["fnn"]}, "did you mean 'ffn'?"),
        ({"tags": ["models"]}, "unknown tag 'models'"),
        ({"ids": ["rms_norm-a-float16"]}, "the nearest is rms_norm-a-float32-"),
    ],
)
def test_a_selection_that_matches_nothing(files, selection, words):
    assert words in files.error(GOOD, **selection).cause


def alias_bomb(template):
    levels = [f"x-{n + 1}: &a{n + 1} " + template.format(", ".join([f"*a{n}"] * 9)) for n in range(12)]
    return "\n".join(["x-0: &a0 {k: v}", *levels, GOOD])


PAST_A_LIMIT = {
    "bytes": (lambda: GOOD + "#" * yaml_tree.MAX_BYTES, "32 MiB"),
    "depth": (lambda: GOOD.replace("float32", "[" * 40 + "]" * 40), "limit of 32 levels"),
    "great_depth": (lambda: GOOD.replace("float32", "[" * 100_000), "nest"),
    "values": (lambda: GOOD.replace("8", "[" + "1," * 5_000_001 + "]"), "5,000,000 values"),
    "aliases": (lambda: alias_bomb("[{}]"), "5,000,000 values"),
    "merge_keys": (lambda: alias_bomb("{{<<: [{}]}}"), "5,000,000 values"),
    "defaults": (lambda: f"defaults: {{tags: {MANY}}}\n{GOOD}" + "  - {}\n" * 6000, "5,000,000 values"),
    "product": (
        lambda: GOOD.replace("2", MANY, 1).replace(" 8}", f" {MANY}}}\n    seeds: [0, 1]"),
        "1,000,000 cases",
    ),
    "sweeps": (
        lambda: GOOD.replace("h: 1", f"h: {MANY}").replace(" 8}", f" {list(range(1, 30))}}}\n    sweep: all"),
        "1,000,000 cases",
    ),
    "pairs": (
        lambda: GOOD.replace("2", MANY, 1).replace(" 8}", f" {MANY}}}\n    expand: pairwise"),
        "200,000 pairs",
    ),
    "tensor": (lambda: GOOD.replace("8", "5e10"), "beyond the limit"),
    "last_tensor": (
        lambda: GOOD.replace("h: 1", f"h: {MANY[:-1]}, 1e10]").replace(" 8}", f" {list(range(1, 900))}}}"),
        "beyond the limit",
    ),
    "name": (lambda: GOOD.replace("name: a", "name: " + "a" * 1001), "1000 characters"),
    "exclusions": (lambda: GOOD + "    exclude:\n" + "      - {seq: 9}\n" * 201, "at most 200"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(files, name):
    content, words = PAST_A_LIMIT[name]
    assert words in files.error(content()).cause
