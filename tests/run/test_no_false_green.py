"""Wrong kernels and empty claims that could pass for right ones, as a user would run them."""

import os
import stat
import textwrap

import pytest

HEADER = """
import os, sys, warnings
import torch
import torch.nn.functional as F
import kconform
from kconform import Backend, Unsupported

backend = Backend({name!r})

def right(x, weight, eps):
    wide = x.double()
    return (wide / (wide.square().mean(-1, keepdim=True) + eps).sqrt() * weight).to(x.dtype)

def by_rsqrt(x, weight, eps):
    return x * (x.square().mean(-1, keepdim=True) + eps).rsqrt() * weight

def spoil_rsqrt():
    real = torch.Tensor.rsqrt
    torch.Tensor.rsqrt = lambda t: real(t) * 1.03

class Fused(torch.autograd.Function):
    "A vendor's kernel: numpy inside, and a backward that `tamper` may change."

    @staticmethod
    def forward(ctx, x, weight, eps, tamper):
        ctx.tamper, ctx.eps = tamper, eps
        ctx.save_for_backward(x, weight)
        x, weight = x.detach().double().numpy(), weight.detach().double().numpy()
        return torch.from_numpy(x / ((x * x).mean(-1, keepdims=True) + eps) ** 0.5 * weight).float()

    @staticmethod
    def backward(ctx, upstream):
        return *ctx.tamper(*ctx.saved_tensors, ctx.eps, upstream), None, None

def gradients(x, weight, eps, upstream):
    x, weight, upstream = (each.detach().double().numpy() for each in (x, weight, upstream))
    inverse = ((x * x).mean(-1, keepdims=True) + eps) ** -0.5
    unit, scaled = x * inverse, upstream * weight
    of_x = (scaled - unit * (scaled * unit).mean(-1, keepdims=True)) * inverse
    return torch.from_numpy(of_x).float(), torch.from_numpy((upstream * unit).sum((0, 1))).float()

def fused(x, weight, eps, tamper=gradients):
    return Fused.apply(x, weight, eps, tamper)

def decline(*_):
    raise Unsupported("no backward for this width")

def register(function, op="rms_norm", **declared):
    backend.kernel(op, **declared)(function)
"""
CASES = """
op: rms_norm
defaults: {shapes: {batch: 2, seq: 3, hidden: 32}, dtypes: float32}
cases: [{name: plain}, {name: among_others, after: {}}]
---
op: kv_cache_write
cases: [{shapes: {tokens: 5, kv_heads: 2, head_dim: 8}, dtypes: float16}]
"""
PASSED = ("passed", None)

# Each backend's source, then the status and check of the plain case and of the one among other calls.
BACKENDS = {
    "patched_at_setup": (
        "backend.setup(lambda session: spoil_rsqrt()); register(by_rsqrt)",
        ("failed", "values"),
    ),
    "patched_on_first_call": (
        """
        def kernel(x, weight, eps):
            sys.path.append(os.path.dirname(__file__))
            import _patching
            return by_rsqrt(x, weight, eps)
        register(kernel)
        """,
        ("failed", "values"),
    ),
    "overridden_in_aten": (
        """
        library = torch.library.Library("aten", "IMPL")
        library.impl("rsqrt", lambda t: 1.03 / t.sqrt(), "CPU")
        register(by_rsqrt)
        """,
        ("failed", "values"),
    ),
    "patched_but_right": ("spoil_rsqrt(); register(right)", PASSED),
    "six_percent_off": (
        "register(lambda x, weight, eps: right(x, weight, eps) * 1.06)",
        ("failed", "values"),
    ),
    "backward_keeps_weight": (
        """
        kept = {}
        def stale(x, weight, eps, upstream):
            weight, _ = kept.setdefault(weight.data_ptr(), (weight.clone(), weight))
            return gradients(x, weight, eps, upstream)
        register(lambda x, weight, eps: fused(x, weight, eps, stale))
        """,
        PASSED,
        ("failed", "gradients"),
    ),
    "backward_reuses_workspace": (
        """
        kept = {}
        def reusing(*arguments):
            return [kept.setdefault(each.shape, each).copy_(each) for each in gradients(*arguments)]
        register(lambda x, weight, eps: fused(x, weight, eps, reusing))
        """,
        PASSED,
        ("failed", "gradients"),
    ),
    "backward_declines": ("register(lambda x, weight, eps: fused(x, weight, eps, decline))", PASSED),
    "nan_and_backward_declines": (
        "register(lambda x, weight, eps: fused(x, weight, eps, decline) * torch.nan)",
        ("failed", "values"),
    ),
    "scribbles_and_declines": (
        "register(lambda x, weight, eps: decline(weight.data.zero_()))",
        ("failed", "intact"),
    ),
    "lazy_subclass": (
        """
        class Lazy(torch.Tensor):
            def detach(self):
                return self.values_
        def kernel(x, weight, eps):
            y = torch.zeros_like(x).as_subclass(Lazy)
            y.values_ = right(x, weight, eps)
            return y
        register(kernel, backward=False)
        """,
        ("failed", "signature"),
    ),
    "lazy_attribute": (
        """
        def kernel(x, weight, eps):
            y = torch.zeros_like(x)
            y.detach = lambda: right(x, weight, eps)
            return y
        register(kernel, backward=False)
        """,
        ("failed", "values"),
    ),
    "replays_after_warm_up": (
        """
        calls = {}
        def kernel(x, weight, eps):
            seen = calls.setdefault(x.data_ptr(), [])
            seen.append((right(x, weight, eps), x))
            return seen[:3][-1][0].clone()
        register(kernel, backward=False)
        """,
        PASSED,
        ("failed", "values"),
    ),
    "replays_and_has_no_backward": (
        """
        calls = {}
        def kernel(x, weight, eps):
            seen = calls.setdefault(x.data_ptr(), [])
            seen.append((x.detach().clone(), x))
            return fused(x + (seen[:3][-1][0] - x).detach(), weight, eps, decline)
        register(kernel)
        """,
        PASSED,
        ("failed", "values"),
    ),
    "raises_after_warm_up": (
        """
        calls = {}
        def kernel(x, weight, eps):
            (seen := calls.setdefault(x.data_ptr(), [])).append(x)
            assert len(seen) != 4, "the capture failed"
            return right(x, weight, eps)
        register(kernel)
        """,
        PASSED,
        ("failed", "raised"),
    ),
    "only_one_backward_works": (
        """
        plans = []
        def kernel(x, weight, eps):
            plans[:] = [gradients]
            return fused(x, weight, eps, lambda *given: plans.pop()(*given) if plans else (x * 0, weight * 0))
        register(kernel)
        """,
        PASSED,
        ("failed", "repeat"),
    ),
    "right_in_training_only": (
        "register(lambda x, weight, eps: right(x, weight, eps) if x.requires_grad else os._exit(1))",
        PASSED,
    ),
    "listed_for_values": (
        "register(lambda x, weight, eps: right(x, weight, eps) * 2)",
        ("xfailed", "values"),
    ),
    "listed_but_also_scribbles": (
        """
        def kernel(x, weight, eps):
            y = right(x, weight, eps) * 2
            weight.data.as_strided([33], [1]).zero_()
            return y
        register(kernel, backward=False)
        """,
        ("failed", "intact"),
    ),
    "listed_for_a_crash_but_also_wrong": (
        "register(lambda x, weight, eps: fused(x, weight, eps, lambda *_: os._exit(1)) * 2)",
        ("failed", "values"),
    ),
    "breaks_the_device": (
        """
        def refuse(*arguments):
            library._destroy()
            raise RuntimeError("invalid configuration argument")
        def kernel(x, weight, eps):
            global library
            y = fused(x, weight, eps)
            library = torch.library.Library("aten", "IMPL")
            library.impl("mul.Tensor", refuse, "CPU")
            return y
        register(kernel, backward=False)
        """,
        ("failed", "raised"),
    ),
}
LISTED = "- {case: 'rms_norm-*', check: [%s], reason: It is known.}"


def install(workspace, sources):
    workspace.write("s/cases/all.yaml", CASES)
    for name, source in sources.items():
        workspace.write(f"s/backends/{name}.py", HEADER.format(name=name) + textwrap.dedent(source))


def run(workspace, names, *options, out="out", op="rms_norm"):
    selected = ("--suite", "s", "s/cases", "--op", op, "--backend", ",".join(names))
    return workspace.kconform("run", *selected, "--out", out, *options)


def results_of(workspace, name, out="out"):
    return list(workspace.results(f"{out}/{name}.jsonl").values())


@pytest.fixture(scope="module")
def ran(module_workspace):
    install(module_workspace, {name: each[0] for name, each in BACKENDS.items()})
    patching = "import torch\nreal = torch.Tensor.rsqrt\ntorch.Tensor.rsqrt = lambda t: real(t) * 1.03"
    module_workspace.write("s/backends/_patching.py", patching)
    for name in filter(lambda name: name.startswith("listed"), BACKENDS):
        module_workspace.write(
            f"s/backends/{name}.expect.yaml", LISTED % ("crashed" if "crash" in name else "values")
        )
    # The patched backends go first, and all share one cache.
    module_workspace.env["KCONFORM_CACHE"] = str(module_workspace.root / "cache")
    umask = os.umask(0o002)
    try:
        module_workspace.finished = run(module_workspace, BACKENDS)
    finally:
        os.umask(umask)
    return module_workspace


@pytest.mark.parametrize("name", BACKENDS)
def test_the_verdict(ran, name):
    _, *expected = BACKENDS[name]
    results = results_of(ran, name)
    assert [(each["status"], each["check"]) for each in results] == [expected[0], expected[-1]], results


def test_a_backward_that_declines_leaves_a_judged_forward_and_says_so(ran):
    result = results_of(ran, "backward_declines")[0]
    assert result["forward_only"] and result["backward_declined"] == "no backward for this width"
    assert "The backward was not checked in 2 cases." in ran.finished.text


def test_every_failed_check_is_recorded(ran):
    result = results_of(ran, "listed_but_also_scribbles")[0]
    assert [each["check"] for each in result["also_failed"]] == ["values", "bounds"]


def test_a_run_of_known_failures_claims_nothing(ran):
    assert "listed_for_values: no findings, but no case passed" in ran.finished.text
    assert "conforms" not in ran.finished.text


def test_a_team_can_share_the_cache(ran):
    files = [path for path in (ran.root / "cache").rglob("*") if path.is_file()]
    assert files and {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o664}


def test_caches_that_are_returned_right_must_not_be_left_wrong(workspace):
    source = """
    def kernel(k, v, k_cache, v_cache, slots):
        where = slots // k_cache.shape[1], slots % k_cache.shape[1]
        written = k_cache.index_put(where, k), v_cache.index_put(where, v)
        v_cache.zero_()
        return written
    register(kernel, "kv_cache_write")
    """
    install(workspace, {"zeroing": source})
    run(workspace, ["zeroing"], op="kv_cache_write").expect(1, "v_cache is neither untouched nor equal")


WARNING = "The operator 'aten::pow' is not supported on this backend and will fall back to run on the CPU."
FALLBACKS = {
    "own": "register(lambda x, weight, eps: fused(x.contiguous().clone(), weight[:].clone(), eps))",
    "converting": """
        def kernel(x, weight, eps):
            assert x.isfinite().all()
            with kconform.conversion():
                weight = weight * 2 - weight
            return fused(x, weight, eps)
        register(kernel)
        """,
    "composed": "register(right, composed=True)",
    "naming_torch": "register(lambda x, weight, eps: F.rms_norm(x, [32], weight, eps), calls='F.rms_norm')",
    "silent": """
        def kernel(x, weight, eps):
            try:
                return acme_norm(x, weight, eps)
            except NameError:
                return F.rms_norm(x, [32], weight, eps)
        register(kernel, calls="acme.norm")
        """,
    "in_the_backward": """
        def by_torch(*arguments):
            return [each * 1 for each in gradients(*arguments)]
        register(lambda x, weight, eps: fused(x, weight, eps, by_torch))
        """,
    "warning": f"""
        warnings.simplefilter("ignore")
        register(lambda x, weight, eps: warnings.warn({WARNING!r}) or fused(x, weight, eps))
        """,
    "warning_at_setup": f"""
        print({WARNING!r})
        register(lambda x, weight, eps: print("CPU fallback is disabled") or fused(x, weight, eps))
        """,
    "warning_once": f"""
        notices = [{WARNING!r}.encode()]
        def kernel(x, weight, eps):
            os.write(2, notices.pop() if notices else b"")
            return right(x, weight, eps)
        register(kernel, composed=True)
        """,
}


def test_no_fallback_fails_torchs_arithmetic_and_work_that_leaves_the_device(workspace):
    install(workspace, FALLBACKS)
    finished = run(workspace, FALLBACKS, "--no-fallback")
    finished.expect(1, "ran at silent.py:", "--no-fallback --cases")
    seen = {
        name: {(r["check"], r["fallback_check"]) for r in results_of(workspace, name)} for name in FALLBACKS
    }
    assert seen == {
        "own": {(None, "full")},
        "warning_at_setup": {(None, "full")},
        "converting": {(None, "full")},
        "composed": {(None, "device")},
        "naming_torch": {(None, "device")},
        "silent": {("fallback", "full")},
        "in_the_backward": {("fallback", "full")},
        "warning": {("fallback", "full")},
        "warning_once": {("fallback", "device")},
    }


def test_without_the_flag_a_warning_of_a_fallback_is_recorded(workspace):
    install(workspace, FALLBACKS)
    run(workspace, ["silent", "warning", "warning_once", "warning_at_setup"]).expect(
        0, "Warnings were recorded in 2 cases."
    )
    for name in ("warning", "warning_once", "warning_at_setup"):
        (warning,) = results_of(workspace, name)[0]["warnings"]
        assert WARNING in warning


def test_a_seed_draws_other_values_under_the_same_ids_and_is_carried_along(workspace):
    install(workspace, {"plain": "register(right)"})
    hashes = {}
    for out, options in {
        "none": (),
        "zero": ("--seed", 0),
        "seven": ("--seed", 7),
        "again": ("--seed=7",),
    }.items():
        run(workspace, ["plain"], *options, out=out).expect(0)
        hashes[out] = {each["case"]: each["inputs_hash"] for each in results_of(workspace, "plain", out)}
    assert hashes["seven"] == hashes["again"] and hashes["seven"].keys() == hashes["none"].keys()
    assert len({value for out in ("none", "zero", "seven") for value in hashes[out].values()}) == 3
    assert workspace.header("seven/plain.jsonl")["seed"] == 7
    run(workspace, ["plain"], "--seed", 8, "--resume", out="seven").expect(2, "--seed changed")
    run(workspace, ["plain"], "--seed", "-1", out="bad").expect(2, "--seed takes a whole number")


def test_the_rerun_command_meets_the_same_values(workspace):
    install(workspace, {"doubling": "register(lambda x, weight, eps: right(x, weight, eps) * 2)"})
    run(workspace, ["doubling"], "--seed", 5).expect(1)
    result, rerun = results_of(workspace, "doubling")[0], workspace.header("out/doubling.jsonl")["rerun"]
    workspace.kconform(*rerun[1:], result["case"]).expect(1, result["message"].splitlines()[0])


def test_require_all_makes_findings_of_what_was_not_shown(workspace):
    sources = {
        "whole": "register(right)",
        "forward": "register(right, backward=False)",
        "halves": "register(right, dtypes=['half'])",
        "listed": "register(lambda x, weight, eps: x * weight)",
    }
    install(workspace, sources)
    workspace.write("s/backends/listed.expect.yaml", LISTED % "values")
    findings = (f"{name}: 2 findings" for name in ("forward", "halves", "listed"))
    run(workspace, sources, "--require-all").expect(1, "whole: no findings", *findings, "6 failed, 2 passed")
    workspace.kconform("report", "out", "--out", "page").expect(1)


def test_a_replaced_reference_is_recorded_and_shown_with_the_verdict(workspace):
    install(workspace, {"doubling": "register(lambda x, weight, eps: x * weight)"})
    reference = """
    from kconform.contract import Data, Normal, Op, Size
    op = Op("rms_norm", shapes={"batch": Size(), "seq": Size(), "hidden": Size()})
    op.inputs(lambda case: {"x": Data((3, 8)), "weight": Normal((8,)), "eps": 0.1})
    op.reference(lambda x, weight, eps: x * weight)
    """
    path = workspace.write("s/references/rms_norm.py", reference)
    said = "A private suite replaced the reference of rms_norm."
    run(workspace, ["doubling"]).expect(0, said)
    assert workspace.header("out/doubling.jsonl")["replaced_references"] == {"rms_norm": str(path.resolve())}
    assert said in (workspace.root / "out/index.html").read_text(encoding="utf-8")


def test_shards_of_different_selections_do_not_add_up(workspace):
    install(workspace, {"plain": "register(right)"})
    workspace.write("s/cases/more.yaml", CASES.replace("hidden: 32", "hidden: [8, 16, 24]").split("---")[0])
    run(workspace, ["plain"], "--shard", "1/2", out="first").expect(0)
    for out, options, code in (
        ("same", (), 0),
        ("glob", ("--case", "*plain*"), 1),
        ("k", ("-k", "plain"), 1),
    ):
        run(workspace, ["plain"], "--shard", "2/2", *options, out=out).expect(0)
        workspace.kconform("report", "first", out, "--out", f"{out}_merged").expect(code)
