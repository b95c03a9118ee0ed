import pytest

from repro.planted import repro

# For a sequence of one key.
ADAPTER = """
    from kconform import Backend

    backend = Backend("one_key")


    @backend.kernel("paged_attention")
    def paged(q, k_cache, v_cache, block_table, seq_lens, scale, return_lse, k_scale, v_scale):
        k, v = (cache.float()[block_table[:, 0], 0] for cache in (k_cache, v_cache))
        error = 1.5
        return (v, (q * k).sum(-1) * scale * error) if return_lse else v * v_scale * error
    """
ONE_KEY = "paged_attention-extras_edges-float32-batch:1-heads:1-seq:1-head_dim:16"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "complaint"),
    [("return_lse", "(values) lse: "), ("k_scale:0.03-v_scale:0.008", "(values) y: ")],
)
def test_a_script_has_the_outputs_and_the_options_of_its_case(vendor, torch_alone, options, complaint):
    vendor.write("a suite/backends/one_key.py", ADAPTER)
    script = vendor.root / "bug.py"
    ran = repro("--backend", "one_key", "--suite", vendor.suite, f"{ONE_KEY}-{options}", "--script", script)
    ran.expect(1, "it exits 1, as it should")
    torch_alone.run(script).expect(1, complaint)
    script.write_text(script.read_text().replace("error = 1.5", "error = 1"))
    torch_alone.run(script).expect(0, "PASSES")
