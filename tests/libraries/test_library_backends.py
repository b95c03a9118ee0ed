"""At its pinned release, each library passes the shipped cases, and the run says how it was run."""

import pytest
from library_runs import each_as, run_backend, with_status

pytestmark = pytest.mark.libraries

RECURRENT = "causal_conv1d causal_conv1d_step gated_delta_rule gated_delta_step gated_rms_norm ssm_scan"
GENERAL = "batched_matmul binary cast conv cumsum embedding reduce unary"
OPS = {
    "megatron": "activation attention cross_entropy ffn linear moe_permute moe_route moe_topk moe_unpermute "
    "linear_cross_entropy rope rope_table self_attention softmax",
    "liger": "activation add_rms_norm cross_entropy embedding fused_moe layer_norm linear_cross_entropy "
    "moe_permute rms_norm rope softmax",
    "onnxruntime": f"{GENERAL} activation add_rms_norm attention gather group_norm index_add interpolate "
    "kv_cache_write layer_norm linear rms_norm rope softmax sort topk",
    "onnxruntime_contrib": f"{RECURRENT} attention fused_moe layer_norm mla_decode moe_route paged_prefill "
    "qk_norm_rope rope sparse_attention ssm_step weight_only_linear",
    "transformers": f"{RECURRENT} activation attention fused_moe mla_decode moe_route paged_prefill "
    "qk_norm_rope rms_norm rope rope_table sparse_attention sparse_indexer ssm_step block_quantize "
    "block_scaled_linear linear_cross_entropy weight_only_linear",
    "fla": f"{RECURRENT} add_rms_norm attention attention_varlen mla_decode rms_norm sparse_attention "
    "linear_cross_entropy sparse_indexer",
    "torchembed": "rope",
    "deepspeed": "rope",
    "deepspeed_unfused": "merge_attention rope",
    "torch_ring": "merge_attention",
    "torchao": "block_quantize block_scaled_linear quantize scaled_linear weight_only_linear",
    "jax": f"{GENERAL} activation gather grouped_linear index_add interpolate linear sample sort topk",
    "mlx": f"{GENERAL} attention layer_norm linear rms_norm sample softmax weight_only_linear",
    "openvino": f"{GENERAL} activation attention group_norm interpolate layer_norm linear softmax topk",
}


@pytest.fixture(scope="module")
def smoke(module_workspace):
    runs = {}

    def run(backend):
        if backend not in runs:
            ops = each_as("--op", OPS[backend].split())
            runs[backend] = run_backend(module_workspace, backend, "--level", "smoke", *ops)
        return runs[backend]

    return run


@pytest.mark.parametrize("backend", OPS)
def test_every_op_of_the_library_has_smoke_cases_that_pass(smoke, backend):
    _, results = smoke(backend)
    assert {each["op"] for each in with_status(results, "passed").values()} == set(OPS[backend].split())


@pytest.mark.parametrize("backend", ["torchembed", "deepspeed", "liger"])
def test_a_dtype_that_the_interpreter_gets_wrong_is_unsupported(smoke, backend):
    header, results = smoke(backend)
    assert "interpreter" in header["emulation"][0] and header["patches"]
    assert {each["dtype"] for each in with_status(results, "passed").values()} == {"float16", "float32"}
    refusals = {each["message"] for each in results.values() if each["dtype"] == "bfloat16"}
    assert refusals and all("bfloat16 self-test" in message for message in refusals)


def test_deepspeed_records_which_of_its_paths_ran(smoke):
    header, results = smoke("deepspeed")
    assert header["versions"]["torchembed"] == "0.3.2"
    assert all("torchembed" in each["function"] for each in with_status(results, "passed").values())

    header, results = smoke("deepspeed_unfused")
    passed = with_status(results, "passed").values()
    assert not header["emulation"] and "_torchembed_available" in header["patches"][0]
    assert "bfloat16" in {each["dtype"] for each in passed}
    assert not any("torchembed" in each["function"] for each in passed)


def test_megatron_records_its_patches(smoke):
    header, _ = smoke("megatron")
    assert any("torch.cuda.current_device" in patch for patch in header["patches"])


def test_onnxruntime_says_that_gradients_were_not_checked(smoke):
    _, results = smoke("onnxruntime")
    with_backward = [each for each in with_status(results, "passed").values() if each["op"].endswith("norm")]
    assert with_backward and all(each["forward_only"] for each in with_backward)


@pytest.mark.parametrize(
    ("backend", "ops"),
    [
        ("megatron", ["ffn", "rope", "self_attention"]),
        ("deepspeed_unfused", ["rope"]),
        ("torchembed", ["rope"]),
    ],
)
def test_the_upstream_grids_pass_whole(workspace, backend, ops):
    _, results = run_backend(workspace, backend, "--tag", "upstream", *each_as("--op", ops))
    assert with_status(results, "passed") == results
    assert {each["op"] for each in results.values()} == set(ops)
    assert all(any(out["name"] == "grad x" for out in each["outputs"]) for each in results.values())


def test_a_grid_too_large_for_the_interpreter_is_unsupported(workspace):
    shapes = "{batch: 1, seq: [2, 4096], heads: 2, head_dim: 8}"
    workspace.write("rope.yaml", f"op: rope\ncases: [{{name: rows, shapes: {shapes}, dtypes: float32}}]")
    _, results = run_backend(workspace, "torchembed", "rope.yaml")
    by_length = {each["shapes"]["seq"]: each for each in results.values()}
    assert by_length[2]["status"] == "passed"
    assert by_length[4096]["status"] == "unsupported"
    assert "too large for Triton's interpreter" in by_length[4096]["message"]


def test_onnxruntime_is_imported_with_telemetry_off(workspace):
    """A module in its place sees the environment that the import would."""
    workspace.write(
        "shadow/onnxruntime.py", "import os\nraise OSError(os.environ['ORT_DISABLE_TELEMETRY'] + '!')"
    )
    workspace.env |= {"PYTHONPATH": str(workspace.root / "shadow"), "ORT_DISABLE_TELEMETRY": "0"}
    run = workspace.kconform("run", "--backend", "onnxruntime", "--level", "smoke", "--op", "linear")
    run.expect(3, "OSError: 1!")


@pytest.mark.parametrize("backend", ["inductor", "inductor_dynamic"])
def test_compiled_kernels_pass_with_no_eager_arithmetic(workspace, backend):
    cases = each_as("--case", ["rms_norm-basic-float16-*", "adamw-first_step-bfloat16-*"])
    _, results = run_backend(workspace, backend, "--level", "smoke", "--no-fallback", *cases)
    assert with_status(results, "passed") == results
    assert {each["function"] for each in results.values()} == {"torch.compile"}
