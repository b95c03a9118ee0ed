import pytest

from kconform.errors import InputError
from kconform.suite.expectations import apply_known_failures, read_known_failures

CASES = """
op: rms_norm
cases:
  - {name: a, shapes: {batch: 8, seq: 2, hidden: [8, 12]}, dtypes: fp16, layouts: {x: [contiguous, padded]}}
"""
RUN = {"device": "npu:1", "device_name": "Chip 910B", "versions": {"some_lib": "2.10.0+cpu"}}


def entry(files, extra="", check="values"):
    text = f"known_failures:\n  - case: 'rms_norm-a-*'\n    check: {check}\n    reason: Wrong.\n    {extra}\n"
    [found] = read_known_failures(files.write(text), files.suites)
    return found


@pytest.mark.parametrize(
    ("where", "matched"),
    [
        ("{}", [0, 1, 2, 3]),
        ("{hidden: '% 8 != 0'}", [2, 3]),
        ("{hidden: '> batch'}", [2, 3]),
        ("{hidden: [8, 9], x: padded}", [1]),
        ("{x: '!= contiguous', dtype: Half}", [1, 3]),
        ("{dtype: '!= fp16'}", []),
        ("{backward: no}", []),
        ("{batch*seq: 16}", [0, 1, 2, 3]),
        ("{batch*seq: '> 16'}", []),
        ("{seq * hidden: '% 16 != 0'}", [2, 3]),
        ("{seq*seq*seq: '< hidden'}", [2, 3]),
        ("{batch*heads: '!= 0'}", []),
    ],
)
def test_where_narrows_the_pattern(files, where, matched):
    cases, known = files.cases(CASES), entry(files, f"where: {where}")
    assert [number for number, case in enumerate(cases) if known.matches(case)] == matched


@pytest.mark.parametrize(
    ("extra", "applies"),
    [
        ("versions: {Some-Lib: 2.10}", True),
        ("versions: {some_lib: 2.1}", False),
        ("versions: {some_lib: '>=2.9,<3'}", True),
        ("versions: {other: '>=0'}", False),
        ("devices: npu", True),
        ("devices: ['*910b', cpu]", True),
        ("devices: cuda", False),
    ],
)
def test_versions_and_devices(files, extra, applies):
    assert entry(files, extra).applies_to(RUN) is applies


@pytest.mark.parametrize(
    ("check", "extra", "result", "status"),
    [
        ("values", "", {"status": "failed", "check": "values"}, "xfailed"),
        ("values", "", {"status": "failed", "check": "gradients"}, "failed"),
        ("values", "", {"status": "crashed", "check": None}, "crashed"),
        ("timeout", "", {"status": "timeout", "check": None}, "xfailed"),
        ("raised", "message: other words", {"status": "failed", "check": "raised"}, "failed"),
        ("raised", "message: some", {"status": "failed", "check": "raised"}, "xfailed"),
        ("values", "", {"status": "error", "check": None}, "error"),
        ("values", "", {"status": "unsupported", "check": None}, "unsupported"),
        ("values", "", {"status": "passed"}, "xpassed"),
        ("values", "sometimes: true", {"status": "passed"}, "passed"),
        ("gradients", "", {"status": "passed", "forward_only": True}, "passed"),
    ],
)
def test_an_entry_excuses_only_the_failure_that_it_names(files, check, extra, result, status):
    case, result = files.cases(CASES)[0], {**result, "message": "some words"}
    apply_known_failures([entry(files, extra, check)], case, result)
    assert result["status"] == status


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("wehre: {}", "did you mean 'where'?"),
        ("where: {hiden: 8}", "did you mean 'hidden'?"),
        ("where: {dtype: flaot16}", "did you mean 'float16'?"),
        ("where: {hidden: '=> 8'}", "cannot read the comparison"),
        ("where: {batch*sq: '> 8'}", "did you mean 'seq'?"),
        ("where: {batch*eps: '> 8'}", "a product takes only sizes"),
        ("where: {batch*: '> 8'}", "a product takes only sizes"),
        ("where: {hidden*kv_rows: '> 8'}", "no op has all of these sizes"),
        ("where: {batch*seq: '> many'}", "many"),
        ("where: {hidden: '> batch*seq'}", "goes before the colon"),
        ("versions: {torch: newest}", "expected a version"),
    ],
)
def test_a_mistake_is_named_with_its_line(files, extra, words):
    with pytest.raises(InputError) as raised:
        entry(files, extra)
    assert raised.value.place.line == 5 and words in raised.value.cause


@pytest.mark.parametrize(
    "day", ["2027-03-01", "2027/3/1", "'2027.03.01'", "2027-03-01 00:00:00", "2027-03-01T10:00Z"]
)
def test_an_expiry_is_a_date_with_the_year_first(files, day):
    assert entry(files, f"expires: {day}").expires == "2027-03-01"


@pytest.mark.parametrize("day", ["01/03/2027", "2027-02-30", "2027-03", "never"])
def test_any_other_expiry_is_refused_at_its_line(files, day):
    with pytest.raises(InputError, match=":5: expires: "):
        entry(files, f"expires: {day}")
