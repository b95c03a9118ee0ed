"""`kconform selfcheck`, on a private suite whose true scores are known."""

import json

import pytest

REFERENCE = """
    from kconform.contract import Data, Op, Size

    op = Op("cube", shapes={"width": Size()}, differentiable=("x",))

    @op.inputs
    def inputs(case):
        return {"x": Data((3, case.width))}

    @op.reference
    def cube(x):
        return x * x * x
"""
CASES = """
    op: cube
    cases:
      - {name: plain, shapes: {width: [40, 8]}, dtypes: [float32, float16]}
      - {name: loose, shapes: {width: 9}, dtypes: float32, tolerance: {atol: 1000}}
"""
SOUND = """
    from kconform.selfcheck import Catalogue

    catalogue = Catalogue()
    catalogue.correct("cube", "power", plain=True)(lambda x: x**3)
    catalogue.fault("cube", "square")(lambda x: x**2)
    catalogue.fault("cube", "slightly large", dtypes=["float32"])(lambda x: x**3 * 1.001)
    catalogue.fault("cube", "wide rows", when=lambda case: case.width > 32)(lambda x: x**2)
    catalogue.fault("cube", "gradient")(lambda x: x.detach() ** 2 * x)

    @catalogue.fault("cube", "in place")
    def in_place(x):
        y = x.clone() ** 3
        x.data.zero_()
        return y
"""
UNSOUND = """
    from kconform.selfcheck import Catalogue

    catalogue = Catalogue()
    catalogue.correct("cube", "mislabelled", dtypes=["float16"])(lambda x: -(x**3))
    catalogue.fault("cube", "raises")(lambda x: 1 / 0)
    catalogue.fault("cube", "wrong shape")(lambda x: x[0])
    catalogue.fault("cube", "very wide rows", when=lambda case: case.width > 99)(lambda x: x**2)
    catalogue.fault("cube", "float32 only")(lambda x: x**2 if x.itemsize == 4 else x**3)
"""


def selfcheck(workspace, *arguments, **catalogues):
    workspace.write("toy/references/cube.py", REFERENCE)
    workspace.write("toy/cases/cube.yaml", CASES)
    for name, text in catalogues.items():
        workspace.write(f"toy/selfcheck/{name}.py", text)
    return workspace.kconform("selfcheck", "toy/cases", "--suite", "toy", "--json", "scores.json", *arguments)


def scores(workspace):
    written = json.loads((workspace.root / "scores.json").read_text())
    return written["totals"], {score["dtype"]: score for score in written["scores"]}


def test_a_sound_suite_scores_in_full_and_loose_rules_do_not(workspace):
    selfcheck(workspace, "--seeds", 3, "--jobs", 1, sound=SOUND).expect(
        0, "cube-loose-float32-width:9: the limits exceed the result", "caught of 5 faults"
    )
    totals, by_dtype = scores(workspace)
    assert totals["caught"] == {"kconform": 5, "assert_close": 5, "0.01": 4, "0.1": 4, "FlashAttention": 5}
    assert totals["false_alarms"]["kconform"] == 0
    assert totals["correct_runs"] == 3 * totals["cases"] == 15
    faults = {fault["name"]: fault for fault in by_dtype["float32"]["faults"]}
    assert [faults[name]["check"] for name in ("square", "gradient", "in place")] == [
        "values",
        "gradients",
        "intact",
    ]
    assert faults["square"]["caught"]["kconform"] == "cube-plain-float32-width:8"
    assert faults["wide rows"]["caught"]["kconform"] == "cube-plain-float32-width:40"
    assert list(by_dtype["float32"]["zeros_pass"]) == ["cube-loose-float32-width:9"]


def test_misses_and_false_alarms_are_findings(workspace):
    selfcheck(workspace, "--seeds", 1, "--jobs", 2, sound=SOUND, unsound=UNSOUND).expect(
        1, "very wide rows (no case triggers it)", "cube-plain-float16-width:8 on 'mislabelled': y:"
    )
    totals, by_dtype = scores(workspace)
    missed = {
        dtype: {fault["name"] for fault in score["faults"] if "kconform" not in fault["caught"]}
        for dtype, score in by_dtype.items()
    }
    assert missed["float32"] == {"raises", "wrong shape", "very wide rows"}
    assert missed["float16"] == missed["float32"] | {"float32 only"}
    assert (totals["faults"], totals["caught"]["kconform"], totals["false_alarms"]["kconform"]) == (9, 5, 2)


def test_catalogues_are_found_in_families_files_and_packages(workspace):
    def declaring(name):
        return (
            "from kconform.selfcheck import Catalogue\n"
            "catalogue = Catalogue()\n"
            f"catalogue.correct('cube', '{name}')(lambda x: x**3)\n"
        )

    found = ["powers/correct", "powers/faults_wide", "flat", "package/__init__"]
    helpers = ["powers/kernels", "_shared/faults", "package/faults"]
    selfcheck(workspace, "--jobs", 1, **{name: declaring(name) for name in found + helpers}).expect(0)
    assert scores(workspace)[1]["float32"]["correct_kernels"] == found


def test_measuring_nothing_is_not_a_pass(workspace):
    selfcheck(workspace, "--jobs", 1).expect(3, "Nothing was measured")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"cube", "square"', '"cubed", "square"', "sound.py: unknown op 'cubed'"),
        ("case.width", "case.length", "the `when` of cube's fault 'wide rows'"),
    ],
)
def test_a_bad_catalogue_is_named_and_leaves_earlier_scores(workspace, old, new, message):
    earlier = workspace.write("scores.json", "{}")
    selfcheck(workspace, "--jobs", 1, sound=SOUND.replace(old, new)).expect(2, message)
    assert earlier.read_text() == "{}"
