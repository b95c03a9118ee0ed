"""Running out of memory, fresh memory, far operands, and a device without float8."""

import pytest
from emulated import assert_only, run_backends

pytestmark = pytest.mark.slow

LINEAR = """
    op: linear
    cases:
      - {name: small, shapes: {batch: 1, seq: 3, in_features: 8, out_features: 700}, dtypes: float32}
      - {name: medium, shapes: {batch: 1, seq: 90, in_features: 8, out_features: 3000}, dtypes: float32}
      - {name: last, shapes: {batch: 1, seq: 50, in_features: 8, out_features: 70}, dtypes: float32}
"""
WIDE = """
    op: linear
    cases:
      - {name: wide, shapes: {batch: 1, seq: 1, in_features: 1024, out_features: 1024}, dtypes: float32}
"""
FAR = """
    op: rms_norm
    cases: [{name: far, shapes: {batch: 5, seq: 2, hidden: 24}, dtypes: float16, layouts: {x: far}}]
"""
FLOAT8 = """
    op: scaled_linear
    cases:
      - name: float8
        shapes: {tokens: 3, in_features: 16, out_features: 8}
        params: {format: float8_e4m3fn}
        dtypes: float16
        after: {}
"""


def linear(*lines):
    head = '@backend.kernel("linear", backward=False)\ndef linear(x, weight, bias):'
    return "\n    ".join([head, *lines, "return F.linear(x, weight, bias)"])


def setup(*lines):
    return "\n    ".join(["@backend.setup\ndef setup(session):", *lines])


def norm(offset):
    return f"""
        @backend.kernel("rms_norm", backward=False)
        def rms_norm(x, weight, eps):
            starts = [x.storage_offset() + {offset} for at in range(0, len(x) * x.stride(0), x.stride(0))]
            rows = torch.stack([x.as_strided(x.shape[1:], x.stride()[1:], start) for start in starts])
            return F.rms_norm(rows, weight.shape, weight, eps)
    """


GREEDY = "torch.empty(1 << 40, device=x.device)"
OUT_OF_MEMORY = {
    "own_type": (GREEDY, False),
    "plain_type": (GREEDY, True),
    "library": (
        "raise RuntimeError('CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`')",
        False,
    ),
    "driver": ("raise RuntimeError('CUDA error: out of memory')", False),
}
DECLINING = """
    @backend.kernel("scaled_linear")
    def scaled_linear(x, weight, x_scale, weight_scale, out_dtype, bias):
        raise Unsupported(f"no {x.dtype}")
"""
COMPUTING = DECLINING.replace('raise Unsupported(f"no {x.dtype}")', "return x.to(out_dtype)")
BACKENDS = {
    **{
        form: [setup(f"torch.emu.limit_memory(1 << 28, {plain})"), linear(f"if x.shape[1] == 90: {line}")]
        for form, (line, plain) in OUT_OF_MEMORY.items()
    },
    "roomy": [linear(f"if x.shape[1] == 90: {GREEDY}"), norm("at")],
    "crowded_other_error": [setup("torch.emu.limit_memory(1 << 28)"), linear("assert x.shape[1] != 90")],
    "no_room_for_operands": [setup("torch.emu.limit_memory(16 << 20, True)"), linear()],
    "hoarding": [
        setup("global held", "held = torch.empty((80 << 30) - (16 << 20), dtype=torch.int8, device='emu')"),
        linear(),
    ],
    "reading_fresh_memory": [
        linear(
            "scratch, y = (x.new_empty(x.shape[1], len(weight)) for _ in range(2))",
            "assert scratch.isnan().all() and y.isnan().all()",
            "scratch.zero_(), y.zero_()",
        )
    ],
    "wrapping_offsets": [norm("at % 2**32")],
    "small_device": [setup("torch.emu.limit_memory(8 << 30)"), norm("at")],
    "declining_float8": [setup("torch.emu.lack_float8()"), DECLINING],
    "refusing_float8": [
        setup("torch.emu.lack_float8()", "session.refused_dtypes['float8_e4m3fn'] = 'this chip has none'"),
        COMPUTING,
    ],
}


@pytest.fixture(scope="module")
def results(module_workspace):
    every = run_backends(module_workspace, [LINEAR, WIDE, FAR, FLOAT8], BACKENDS)
    return {
        backend: {name: each for name, each in cases.items() if "has no kernel" not in each["message"]}
        for backend, cases in every.items()
    }


@pytest.mark.parametrize("form", OUT_OF_MEMORY)
def test_running_out_of_memory_is_excused_on_a_crowded_device(results, form):
    assert_only(results[form], ["medium"], "unsupported", None, "too large for the device")


def test_it_is_the_kernel_s_fault_where_there_was_room(results):
    assert_only(results["roomy"], ["medium"], "failed", "raised", "out of memory")


def test_little_room_excuses_no_other_error(results):
    assert_only(results["crowded_other_error"], ["medium"], "failed", "raised", "AssertionError")


def test_running_out_of_memory_outside_the_kernel_is_not_blamed_on_it(results):
    cases = ["medium", "wide"]
    assert_only(results["no_room_for_operands"], cases, "unsupported", None, "too large for the device")
    assert_only(results["hoarding"], cases, "error", None, "ran out of memory outside the kernel")


def test_fresh_memory_of_a_result_s_size_holds_nan(results):
    assert [each["status"] for each in results["reading_fresh_memory"].values()] == ["passed"] * 4


def test_far_rows_show_offsets_that_wrap_round(results):
    assert results["roomy"]["far"]["status"] == "passed"
    assert_only(results["wrapping_offsets"], ["far"], "failed", "values", "got nan")
    assert_only(results["small_device"], ["far"], "unsupported", None, "over half of its free memory")


def test_float8_is_refused_by_the_adapter_or_the_set_up_of_a_device_that_lacks_it(results):
    assert_only(results["declining_float8"], ["float8"], "unsupported", None, "no torch.float8_e4m3fn")
    assert_only(results["refusing_float8"], ["float8"], "unsupported", None, "this chip has none")
