import itertools
import json
import re
import shlex
import zlib

from hypothesis import given, settings
from hypothesis import strategies as st

from kconform.contract.case import Case
from kconform.contract.inputs import footprint
from kconform.suite import plan
from kconform.suite.pairwise import pairwise_rows
from kconform.suite.shards import shard_of

QUICK = settings(max_examples=30, derandomize=True, database=None, deadline=None)
SIZES = st.lists(st.integers(1, 300), min_size=1, max_size=4, unique=True)
SHAPES = {"batch": 1, "seq": 2, "hidden": 8}


def file_of(*entries, op="rms_norm"):
    cases = [{"shapes": SHAPES, "dtypes": "float32", **entry} for entry in entries]
    return json.dumps({"op": op, "cases": cases}, ensure_ascii=False)


def test_an_entry_with_no_list_is_one_case_with_a_readable_id(files):
    entry = {"name": "a", "params": {"eps": 0.5}, "values": "large", "layouts": {"x": "padded"}, "seeds": 3}
    assert files.ids(file_of({**entry, "backward": False})) == [
        "rms_norm-a-float32-batch:1-seq:2-hidden:8-eps:0.5-values:large-x:padded-seed:3-forward"
    ]


def test_a_list_of_mappings_ties_sizes(files):
    tied = [{"batch": 1, "seq": 2, "hidden": 8}, {"batch": 3, "seq": [4, 5], "hidden": 6}]
    cases = files.cases(file_of({"shapes": tied}))
    assert [tuple(case.shapes.values()) for case in cases] == [(1, 2, 8), (3, 4, 6), (3, 5, 6)]


def test_each_level_includes_those_below_it_and_tags_select(files):
    text = file_of(
        *({"name": level, "level": level, "tags": f"{level}, any"} for level in ("smoke", "standard", "full"))
    )
    assert [len(files.ids(text, level=level)) for level in ("smoke", "standard", "full")] == [1, 2, 3]
    assert [case.name for case in files.cases(text, tags=["standard"])] == ["standard"]


def test_a_list_of_layouts_goes_to_each_operand_on_its_own(files):
    layouts = [case.layouts for case in files.cases(file_of({"layouts": ["stepped", "transposed"]}))]
    assert layouts == [
        *({name: "stepped"} for name in ("x", "weight", "grad")),
        *({name: "transposed"} for name in ("x", "grad")),
    ]


@QUICK
@given(batch=SIZES, seq=SIZES, hidden=SIZES)
def test_axes_multiply_and_ids_survive_other_cases(files, batch, seq, hidden):
    shapes = {"batch": batch, "seq": seq, "hidden": hidden}
    cases = files.cases(file_of({"shapes": shapes}))
    assert [tuple(case.shapes.values()) for case in cases] == list(itertools.product(batch, seq, hidden))
    grown = file_of({"name": "before"}, {"shapes": {**shapes, "seq": [301, *seq]}})
    assert {case.id for case in cases} < set(files.ids(grown))
    assert all(Case.from_wire(json.loads(json.dumps(case.to_wire()))) == case for case in cases)


@QUICK
@given(batch=SIZES, seq=SIZES, hidden=SIZES)
def test_pairwise_covers_every_pair_that_exclusions_leave(files, batch, seq, hidden):
    entry = {
        "shapes": {"batch": batch, "seq": seq, "hidden": hidden},
        "dtypes": ["float32", "float16", "bfloat16"],
        "exclude": [
            {"dtype": "fp16", "seq": seq[0]},
            {"dtype": "bf16", "batch": batch[0], "hidden": hidden[-1]},
        ],
    }

    def pairs(expand):
        rows = [
            [*case.shapes.items(), case.dtype] for case in files.cases(file_of({**entry, "expand": expand}))
        ]
        return {pair for row in rows for pair in itertools.combinations(row, 2)}

    assert pairs("pairwise") == pairs("product")


def test_pairwise_needs_few_rows():
    assert len(list(pairwise_rows([4] * 8, bool))) <= 40


def test_pairwise_rows_are_those_of_the_first_release():
    rows = list(pairwise_rows([30, 12, 30, 3], lambda row: sum(row) % 7))
    assert (len(rows), zlib.crc32(repr(rows).encode())) == (900, 1530526097)


def test_three_long_axes_are_covered():
    rows = list(pairwise_rows([240] * 3, bool))
    for a, b in itertools.combinations(range(3), 2):
        assert len({(row[a], row[b]) for row in rows}) == 240 * 240


def test_a_long_expansion_shows_its_progress(files, capsys, monkeypatch):
    text = "op: softmax\ncases:\n  - {name: a, dtypes: fp32, shapes: {batch: 1, seq: 1, hidden: [1, 2, 3]}}"
    files.cases(text)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(plan, "QUIET_SECONDS", 0)
    files.cases(text)
    assert f"{files.path}:3: made 2 of about 3 cases" in capsys.readouterr().err


@QUICK
@given(
    names=st.lists(
        st.text("aA_-.:*[]'\"/\\é归;").map("n{} $".format),
        min_size=2,
        max_size=5,
        unique=True,
    )
)
def test_any_names_give_distinct_ids_that_are_safe_in_a_shell(files, names):
    ids = files.ids(file_of(*({"name": name} for name in names)))
    assert len(set(ids)) == len(names)
    assert all(shlex.quote(each) == each and re.fullmatch(r"[\w:.+-]+", each, re.ASCII) for each in ids)


def test_shards_are_balanced_by_cost_whatever_the_order(files):
    cases = files.cases(
        file_of({"shapes": {"batch": [1, 2, 9], "seq": [1, 30, 700], "hidden": list(range(64, 999, 64))}})
    )
    op = files.suites.op("rms_norm")
    shards = [shard_of(files.suites, cases, part, 4) for part in range(1, 5)]
    costs = [sum(footprint(op, case.settings()) for case in shard) for shard in shards]
    assert max(costs) < 1.1 * min(costs)
    assert shard_of(files.suites, cases[::-1], 2, 4) == shards[1][::-1]
