"""A file as people save or type it gives the same cases as a clean one."""

import dataclasses

import pytest

CLEAN = """\
op: rms_norm
cases:
  - name: größe  # 归一化
    shapes: {batch: 1, seq: 10, hidden: [16, 1024]}
    dtypes: [float16, bfloat16]
    params: {eps: 0.001}
    backward: false
    tolerance: {atol: 0.5, rtol: 0.01}
"""
SHARED = """\
x-sizes: &sizes {batch: 1, seq: 7}
x-entry: &entry {dtypes: [fp16, bf16], backward: true}
op: rms_norm
defaults: {params: {eps: 0.001}, name: other}
cases:
  <<: *entry
  name: größe
  backward: false
  shapes: {<<: *sizes, seq: 10, hidden: [16, 1024]}
  tolerance: {fp16: &loose {atol: 0.5, rtol: 0.01}, BF16: *loose}
"""
SHORT = "op: softmax\ncases: {name: NAME, shapes: {batch: 1, seq: 1, hidden: 8}}"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


def meaning(files, content):
    return [dataclasses.replace(case, place=None) for case in files.cases(content)]


def test_the_clean_file(files):
    first, *others = files.cases(CLEAN)
    assert len(others) == 3 and first.shapes == {"batch": 1, "seq": 10, "hidden": 16}
    assert (first.dtype, first.params["eps"], first.backward) == ("float16", 0.001, False)
    assert (first.tolerance.atol, first.tolerance.rtol, first.place.line) == (0.5, 0.01, 3)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", UNICODE)
def test_encodings_and_line_ends(files, encoding, newline):
    assert meaning(files, CLEAN.replace("\n", newline).encode(encoding)) == meaning(files, CLEAN)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.001", "1e-3"),
        ("0.001", "'1E-03'"),
        ("0.001", "[.001]"),
        ("seq: 10", 'seq: "10"'),
        ("seq: 10", "seq: 010"),
        ("seq: 10", "seq: 10.0"),
        ("seq: 10", "seq:\t1e1"),
        ("1024", "1_024"),
        ("1024]", "1024, 16,]"),
        ("float16, bfloat16", "Half, torch.bfloat16"),
        ("float16, bfloat16", "FP16, BF16"),
        ("false", "No"),
        ("ö", "o\u0308"),
        ("rms_norm", "\uff52ms_norm"),
        ("rms_norm", "RMS-Norm"),
        ("    ", "\u00a0   "),
        ("op:", "%YAML 1.2\n---\nop:"),
        ("0.01}\n", "0.01}\n...\n---\n"),
        ("0.01}\n", "0.01}"),
    ],
)
def test_spellings(files, old, new):
    assert meaning(files, CLEAN.replace(old, new)) == meaning(files, CLEAN)


def test_anchors_merge_keys_defaults_and_an_entry_outside_a_list(files):
    assert meaning(files, SHARED) == meaning(files, CLEAN)


def test_a_legacy_code_page_matters_only_outside_comments(files):
    plain = CLEAN.replace("größe", "size")
    assert meaning(files, plain.encode("gbk")) == meaning(files, plain)
    error = files.error(CLEAN.replace("归一化", "").encode("cp1252"))
    assert error.place.line == 3 and "save the file as UTF-8" in error.cause


@pytest.mark.parametrize("name", ["é", "я", "表", "µs±5°", "→≤✓" * 5, "🙂", "正規化" * 8])
def test_a_short_file_keeps_its_names(files, name):
    for encoding in UNICODE:
        assert files.cases(SHORT.replace("NAME", name).encode(encoding))[0].name == name


@pytest.mark.parametrize(
    ("encoding", "comment"),
    [
        ("gbk", "检查算子的精度"),
        ("big5", "歸一化測試"),
        ("shift_jis", "正規化の表"),
        ("cp1251", "проверка"),
        ("cp1252", "“größe”…"),
    ],
)
def test_comments_in_a_code_page(files, encoding, comment):
    # With an even number of bytes, the file is valid UTF-16 too.
    for padding in ("", " "):
        text = f"# {comment * 8}{padding}\n{SHORT}  # {comment}"
        assert files.ids(text.encode(encoding)) == files.ids(SHORT)
