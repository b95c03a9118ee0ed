"""`with kconform.watch(...)`, in this process."""

import runpy

import pytest
import torch
import torch.nn.functional as F

import kconform
from kconform.capture.saved import load
from kconform.errors import InputError
from kconform.raw import same_bits

LEFT_OUT = ("its result is random", "its result is uninitialised memory")


def test_torchs_own_kernels_raise_no_alarm_and_keep_their_bits(tmp_path, scripts):
    run = runpy.run_path(str(scripts / "zoo.py"))["run"]
    torch.manual_seed(0)
    plain = [*run(torch.float32), torch.rand(9)]
    # With any kernel replaced, the watch also looks inside torch's own.
    with torch.library._scoped_library("aten", "IMPL") as library, kconform.watch(tmp_path) as outcome:
        library.impl("i0", torch.clone, "CPU")
        torch.manual_seed(0)
        watched = [*run(torch.float32), torch.rand(9)]
    assert all(map(same_bits, plain, watched))
    assert outcome.ok and not torch._C._len_torch_dispatch_stack()
    others = {
        each["op"]
        for each in outcome.results
        if each["status"] != "passed" and each["message"] not in LEFT_OUT
    }
    assert others == {"aten::mkldnn_rnn_layer", "aten::mkldnn_rnn_layer_backward"}
    assert len({each["function"] for each in outcome.results if each["status"] == "passed"}) > 280


def halved(x):
    return x / 2


def test_large_calls_are_sampled_within_the_budgets_and_own_bindings_are_used(tmp_path):
    @kconform.binding("aten::mul.Scalar", f"{__name__}.halved")
    def _(x):
        return {"self": x, "other": 0.501}

    q, k = torch.randn(2, 12, 300, 16), torch.randn(2, 2, 300, 16)
    images, weight = (
        torch.randn(9, 20, 40, 40, requires_grad=True),
        torch.randn(70, 20, 1, 1, requires_grad=True),
    )
    table, ids = torch.randn(3000, 200, requires_grad=True), torch.randint(3000, (9, 200))
    with kconform.watch(tmp_path, memory=64, disk=4) as outcome:
        F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)
        F.max_pool2d(F.batch_norm(F.conv2d(images, weight), None, None, training=True), 2).mean(
            (2, 3)
        ).sum().backward()
        rows = F.layer_norm(F.embedding(ids, table), [200])
        torch.cat([rows.log_softmax(1), rows.sort().values + torch.zeros(9, 200, 200)]).mT.detach().topk(2, 0)
        (table @ table[:300].T).sum()
        table.detach()[ids].cumsum(1), torch._foreach_add_([table.detach(), images.detach()], 1.5)
        # torch adds up the gradients of a repeated id in 16 bits.
        torch.ops.aten.embedding_dense_backward(
            torch.ones(999, 8).bfloat16(), ids.new_zeros(999), 2, -1, False
        )
        halved(torch.randn(5, 5))
    by_status = {}
    for each in outcome.results:
        by_status.setdefault(each["status"], []).append(each)
    assert [each["function"] for each in by_status["failed"]] == [f"{__name__}.halved"]
    assert [each["op"] for each in by_status["xfailed"]] == ["aten::embedding_dense_backward"]
    sampled = {each["op"].removeprefix("aten::") for each in by_status["passed"] if each.get("sampled")}
    assert sampled >= {
        "convolution",
        "native_batch_norm",
        "embedding",
        "mm",
        "sort",
        "cat",
        "zeros",
        "index",
        "_foreach_add_",
        "_scaled_dot_product_flash_attention_for_cpu",
    }
    assert all(
        "memory budget" in each["message"]
        for each in by_status["unsupported"]
        if each["message"] not in LEFT_OUT
    )
    assert "aten::sum" in {each["op"] for each in by_status["unsupported"]}
    assert (
        sum(each.stat().st_size for each in [*tmp_path.glob("*.jsonl"), *tmp_path.glob("calls/*")]) < 4 << 20
    )

    saved = tmp_path / outcome.first_wrong["saved"]
    saved.write_bytes(saved.read_bytes()[:-9])
    with pytest.raises(InputError, match="cannot be read"):
        load(saved)
    with pytest.raises(ValueError, match="earlier run"), kconform.watch(tmp_path):
        pass


def test_require_all_sees_an_unjudged_call_after_the_disk_budget_is_spent(tmp_path):
    x = torch.ones(3)
    with kconform.watch(tmp_path, every_call=True, require_all=True, disk=1) as outcome:
        for _ in range(600):
            x.neg()
        torch.rand(3)
    assert len(outcome.results) < 600
    assert outcome.exit_code == 1 and "No wrong call, but not every call passed" in repr(outcome)
