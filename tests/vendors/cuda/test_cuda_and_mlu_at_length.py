"""The long contract runs. CUDA and Cambricon share each one, so that a reference is computed once."""

from functools import partial

import pytest

from ..cambricon import machines as cambricon
from ..groups import run_group_contract
from ..harness import Report, run_contract
from . import machines as cuda
from .gpu_standin import install_runtime

pytestmark = pytest.mark.slow

# The ops whose calls differ in the earlier torch_mlu_ops.
CHANGED = ["ffn", "quantize", "scaled_linear", "rope", "add_rms_norm", "paged_attention", "kv_cache_write"]


def install_both(generation):
    cuda.install()
    cambricon.install(generation)


def test_the_latest_libraries_pass_the_standard_level():
    backends = [name for name in cuda.FUSED if name != "cuda_cudnn"]  # its adapter is cuda_efficient's
    report = run_contract(partial(install_both, "tmo-1.12"), [*backends, "mlu"], "standard")
    kernels = [each for each in report.kernels if each != ("mlu", "ffn")]  # that release has dropped it
    Report(kernels, report.results).assert_conforms()


def test_the_earlier_libraries_pass_the_standard_level_where_their_calls_differ():
    machine = partial(install_both, "tmo-1.3")
    run_contract(machine, ["mlu"], "standard", CHANGED).assert_conforms()


@pytest.mark.parametrize(("backend", "machine"), [("cuda", install_runtime), ("mlu", cambricon.install)])
def test_the_ops_across_ranks_pass(backend, machine):
    report = run_group_contract(machine, backend)
    report.assert_conforms()
    assert len(report.kernels) >= 5
