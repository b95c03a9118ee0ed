"""No input gives a traceback: a file loads, or an InputError names it."""

import json
import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kconform.errors import InputError
from kconform.suite.expectations import read_known_failures

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
ENTRY = {
    "name": "a",
    "level": "smoke",
    "tags": ["t"],
    "dtypes": ["fp16"],
    "values": "small",
    "layouts": {"all": "padded"},
    "seeds": 1,
    "backward": False,
    "after": {},
    "copies": 1,
    "tolerance": {"fp16": {"atol": 1}},
    "exclude": [{"seed": 9}],
    "expand": "pairwise",
}
KNOWN = """\
- case: ["rms_norm-*"]
  where: {hidden: "% 8 != 0", dtype: fp16}
  check: [values, crashed]
  reason: >
    Wrong.
  versions: {torch: ">=2.4"}
  devices: cpu
"""
CASES = """\
x-a: &a {batch: 1, seq: 2}
op: rms_norm
cases:
  - name: "a"  # comment
    shapes: {<<: *a, hidden: [8, 9]}
    params:
      eps: 1e-3
"""
ODD = [
    0,
    1,
    -1,
    2,
    3,
    7,
    0.5,
    1e-320,
    1e11,
    1e300,
    2**63,
    "",
    " ",
    None,
    True,
    "all",
    "none",
    "nan",
    "²",
    "٣",
]
ODD += ["edges", "expanded", "grad", [], {}, [[]], [{}], [0, 1], {"all": 1}, {"": None}, ["none", 3]]
PIECES = [*b":-[]{},&*!|>#%?'\"\\\n\t \x00\xff"]
WORDS = [
    b"<<: ",
    b"---\n",
    b"!!binary ",
    b"*a",
    b"&a ",
    b'"\\ud800"',
    b'"\\UFFFFFFFF"',
    b"\xef\xbb\xbf",
    b"? ",
    b"\xc2\x85",
]


def loads_or_is_refused(load, files, content):
    try:
        load(content)
    except InputError as error:
        # A fault in our own code is blamed on the op's file, so that would show here.
        assert error.place is None or error.place.file == files.path, (content, error)
        return False
    return True


def known_failures(files):
    def load(content):
        [case, *_] = files.cases(CASES)
        for entry in read_known_failures(files.write(content), files.suites):
            entry.matches(case)

    return load


def mutated(text, generator):
    data = bytearray(text.encode(generator.choice(["utf-8"] * 9 + ["utf-16"])))
    for _ in range(generator.randint(1, 3)):
        start = generator.randrange(len(data) + 1)
        new = generator.choice([b"", bytes([generator.choice(PIECES)]), generator.choice(WORDS)])
        data[start : start + generator.choice([0, 0, 1, 5])] = new
    return bytes(data)


@pytest.mark.parametrize("kind", ["cases", "known failures"])
def test_damaged_files(files, kind):
    generator = random.Random(0)
    load, text = (files.cases, CASES) if kind == "cases" else (known_failures(files), KNOWN)
    assert {loads_or_is_refused(load, files, mutated(text, generator)) for _ in range(ROUNDS)} == {
        True,
        False,
    }


def test_odd_values_under_every_key_of_every_op(files):
    generator, loaded = random.Random(0), set()
    for _ in range(2 * ROUNDS):
        op = files.suites.op(generator.choice(files.suites.op_names()))
        shapes = {name: 4 * size.multiple for name, size in op.shapes.items() if size.default is None}
        params = {name: param.choices[0] for name, param in op.params.items() if param.required}
        entry = {**ENTRY, "shapes": shapes, "params": params}
        for _ in range(generator.randint(1, 2)):
            holder, keys = generator.choice(
                [(entry, [*entry, "sweep"]), (shapes, op.shapes), (params, op.params)]
            )
            holder[generator.choice([*keys] or ["none"])] = generator.choice(ODD)
        loaded.add(loads_or_is_refused(files.cases, files, json.dumps({"op": op.name, "cases": [entry]})))
    assert loaded == {True, False}


@settings(max_examples=ROUNDS // 3, derandomize=True, database=None, deadline=None)
@given(content=st.binary(max_size=60) | st.text(max_size=60).map(lambda text: text.encode(errors="replace")))
def test_noise(files, content):
    assert not loads_or_is_refused(files.cases, files, content)
