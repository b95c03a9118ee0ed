"""A vendor's library with one fault in each function, its mended release, and a backend for each."""

import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

from click.testing import CliRunner

from kconform.cli import main
from workspace import Finished

ROWS = "batch:2-seq:5-hidden:200"
_LIBRARY = """
import os, signal, time
import torch
import torch.distributed as dist
from kconform import Unsupported, conversion

BROKEN = {broken}
_state = {{}}


def _norm(x, weight, eps):
    wide = x.double()
    return wide * (wide.square().mean(-1, keepdim=True) + eps).rsqrt() * weight.double()


def right(x, weight, eps):
    return _norm(x, weight, eps).to(x.dtype)


def tail(x, weight, eps):
    y = right(x, weight, eps)
    whole = x.shape[-1] // 64 * 64
    return torch.cat([y[..., :whole], y[..., whole:] * 0], -1) if BROKEN and whole else y


def aligned(x, weight, eps):
    return right(x, weight, eps) * (2 if BROKEN and x.shape[-1] > 40 else 1)


def strides(x, weight, eps):
    return right(x.as_strided(x.shape, x.contiguous().stride()) if BROKEN else x, weight, eps)


def raises(x, weight, eps):
    if BROKEN and x.shape[-1] < 3:
        raise ValueError("another fault, which shrinking must not slip into")
    if BROKEN and x.shape[-1] > 20:
        raise RuntimeError(f"no tile fits {{x.shape[-1]}}: ''' \\"\\"\\" \\r import os \\x1b[2J \\u2603")
    return right(x, weight, eps)


def widens(x, weight, eps):
    return _norm(x, weight, eps) if BROKEN else right(x, weight, eps)


def drifts(x, weight, eps):
    return (_norm(x, weight, eps) * (1 + BROKEN * 0.016)).to(x.dtype)


def truncates(x, weight, eps):
    y = _norm(x, weight, eps).float()
    return ((y.view(torch.int32) & -65536).view(torch.float32) if BROKEN else y).to(x.dtype)


def detaches(x, weight, eps):
    return right(x, weight.detach() + weight * 0 if BROKEN else weight, eps)


def overwrites(x, weight, eps):
    y = right(x, weight, eps)
    if BROKEN:
        x.zero_()
    return y


def overruns(x, weight, eps):
    if BROKEN:
        weight.as_strided((len(weight) + 1,), (1,))[-1] = 0
    return right(x, weight, eps)


def tires(x, weight, eps):
    _state["calls"] = _state.get("calls", 0) + 1
    return right(x, weight, eps) * (0 if BROKEN and _state["calls"] % 2 == 0 else 1)


def remembers(x, weight, eps):
    return right(x, _state.setdefault(weight.data_ptr(), weight.clone()) if BROKEN else weight, eps)


def wraps(x, weight, eps):
    y = right(x, weight, eps)
    if BROKEN:
        y.view(-1)[4096:] = 0
    return y


def primed(x, weight, eps):
    _state["widest"] = max(_state.get("widest", 0), x.shape[-1])
    return right(x, weight, eps) * (0 if BROKEN and _state["widest"] > 30 else 1)


def crashes(x, weight, eps):
    if BROKEN and x.shape[-1] > 1:
        os.kill(os.getpid(), signal.SIGSEGV)
    return right(x, weight, eps)


def hangs(x, weight, eps):
    while BROKEN and x.shape[-1] > 4:
        time.sleep(1)
    return right(x, weight, eps)


def patches(x, weight, eps):
    # Importing this patches torch. The mended release keeps the patch, and makes up for it.
    import acme_patches

    return (_norm(x, weight, eps) / (1 if BROKEN else 1.03)).to(x.dtype)


class _KeepsWeight(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, eps):
        ctx.given = x, weight, eps
        return right(x, weight, eps)

    @staticmethod
    def backward(ctx, grad):
        x, weight, eps = ctx.given
        weight = _state.setdefault(weight.data_ptr(), weight.clone()) if BROKEN else weight
        return *torch.autograd.functional.vjp(lambda *both: right(*both, eps), (x, weight), grad)[1], None


keeps = _KeepsWeight.apply


def replays(x, weight, eps):
    earlier = _state.setdefault(x.data_ptr(), [])
    earlier.append(right(x, weight, eps))
    return earlier[2].clone() if BROKEN and len(earlier) > 3 else earlier[-1]


class _Lazy(torch.Tensor):
    pass


def wraps_lazily(x, weight, eps):
    return right(x, weight, eps).as_subclass(_Lazy if BROKEN else torch.Tensor)


def falls_back(x, weight, eps):
    if BROKEN:
        return right(x, weight, eps)
    with conversion():
        return right(x, weight, eps)


def warns(x, weight, eps):
    if BROKEN:
        os.write(2, b"acme: rms_norm will fall back to the CPU\\n")
    with conversion():
        return right(x, weight, eps)


def declines(x, weight, eps):
    def refuse(grad):
        raise Unsupported("no backward on this chip")

    y = tail(x, weight, eps)
    y.register_hook(refuse)
    return y


def spoils(x, weight, eps):
    y = tail(x, weight, eps)
    if BROKEN:
        weight.zero_()
    return y


def accumulates(total, x):
    result = total + x
    total.copy_(result * (0 if BROKEN else 1))
    return result


def counts(x):
    return x + 2**60 + BROKEN


def pads(x, rows):
    y = x * 2
    y[rows - BROKEN :] = torch.nan
    return y


def picks(x):
    ids = x.topk(2).indices[:, 1]
    return ids, x.gather(1, ids[:, None] * (1 - BROKEN))[:, 0].exp()


def tosses(x, seed):
    generator = torch.Generator().manual_seed(0 if BROKEN else seed)
    return (torch.rand(x.shape, generator=generator) < 0.5).long()


def routes(logits, k):
    # Any order and either side of a tie are right.
    ids = logits.shape[1] - 1 - logits.float().flip(-1).topk(k + BROKEN).indices[:, BROKEN:].flip(-1)
    return logits.double().softmax(-1).gather(1, ids).float(), ids


def sums(x, group):
    if BROKEN and dist.get_rank(group) == 2:
        x.zero_()
    dist.all_reduce(x, group=group)
    return x
"""
_PATCHES = """
import torch

rsqrt = torch.Tensor.rsqrt
torch.Tensor.rsqrt = lambda tensor: rsqrt(tensor) * 1.03
"""
_BACKEND = """
from kconform import Backend, Unsupported

from ._calling import call

backend = Backend({name!r}, extends="planted")


@backend.kernel({op!r})
def kernel({arguments}):
    if {name!r} == "aligned" and x.shape[-1] % 8:
        raise Unsupported("the width must be a multiple of 8")
    return call({name!r}, {arguments})
"""
_PARENT = """
import sys

import kconform

backend = kconform.Backend("planted")


@backend.setup
def find_library(session):
    sys.path.append({library!r})
"""
_CALLING = """
def call(name, *arguments):
    from ._library_of_acme import load

    return getattr(load(), name)(*arguments)
"""
_REFERENCE = """
import torch
from kconform.contract import Data, Op, Size

def rows_of(case):
    return Data((case.rows, 5))
"""
_REFERENCES = {
    "accumulate": """
op = Op("accumulate", shapes={"rows": Size()}, outputs=["total"], updates=["total"])
op.inputs(lambda case: {"total": rows_of(case), "x": rows_of(case)})
op.reference(lambda total, x: total + x)
""",
    "count": """
op = Op("count", shapes={"rows": Size()}, dtypes=["int64"])
op.inputs(lambda case: {"x": rows_of(case)})
op.reference(lambda x: x + 2**60)
""",
    "pad": """
op = Op("pad", shapes={"rows": Size()})
op.inputs(lambda case: {"x": rows_of(case), "rows": case.rows - 2})
op.reference(lambda x, rows: x * 2)
op.judged(lambda x, rows: {"y": torch.arange(len(x))[:, None] < rows})
""",
    "pick": """
op = Op("pick", shapes={"rows": Size()}, outputs=["ids", "y"])
op.inputs(lambda case: {"x": rows_of(case)})
op.choice(lambda outputs, x: outputs["ids"])

@op.reference
def pick(x, chosen=None):
    ids = x.argmax(1) if chosen is None else chosen
    return ids, x.gather(1, ids[:, None])[:, 0].exp()
""",
    "toss": """
op = Op("toss", shapes={"rows": Size()})
op.inputs(lambda case: {"x": rows_of(case), "seed": 5})
op.reference(lambda x, seed: (x > 0).long())

@op.judge(instead_of=["y"], draws=40)
def varies(outputs, x, seed):
    return "a coin always falls alike" if (outputs["y"] == outputs["y"][0]).all(0).any() else None
""",
}
_OTHER_OPS = {
    "routes": ("moe_topk", "logits, k"),
    "sums": ("all_reduce", "x, group"),
    "accumulates": ("accumulate", "total, x"),
    "counts": ("count", "x"),
    "pads": ("pad", "x, rows"),
    "picks": ("pick", "x"),
    "tosses": ("toss", "x, seed"),
}


class Vendor:
    """The adapters reach the library through a parent's set-up and helpers that they import late."""

    def __init__(self, root):
        self.root = root
        self.suite, self.broken, self.mended = root / "a suite", root / "broken", root / "mended"
        for broken, release in enumerate(("mended", "broken")):
            self.write(f"{release}/acme.py", _LIBRARY.format(broken=broken))
            self.write(f"{release}/acme_patches.py", _PATCHES)
        self.write("a suite/backends/planted.py", _PARENT.format(library=str(self.broken)))
        self.write("a suite/backends/_calling.py", _CALLING)
        self.write("a suite/backends/_library_of_acme.py", "def load():\n    import acme\n    return acme\n")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def repro(self, fault, case_id, *options):
        op, arguments = _OTHER_OPS.get(fault, ("rms_norm", "x, weight, eps"))
        self.write(f"a suite/backends/{fault}.py", _BACKEND.format(name=fault, op=op, arguments=arguments))
        if op in _REFERENCES:
            self.write(f"a suite/references/{op}.py", _REFERENCE + _REFERENCES[op])
        return repro("--backend", fault, "--suite", self.suite, case_id, *options)


def repro(*arguments):
    ran = CliRunner().invoke(main, ["repro", *map(str, arguments)], catch_exceptions=False)
    return Finished(ran.exit_code, ran.output)


_TORCH = ("torch", "torchgen", "functorch", "typing_extensions", "sympy", "mpmath", "nvidia")


class BareEnvironment:
    """A new virtual environment that holds torch, the named packages, and no kconform."""

    def __init__(self, root, *packages):
        venv.create(root, symlinks=True)
        site = Path(sysconfig.get_path("purelib", vars={"base": root}))
        for path in Path(sysconfig.get_path("purelib")).iterdir():
            if path.name.partition("-")[0].partition(".")[0] in (*_TORCH, *packages):
                (site / path.name).symlink_to(path)
        self._root = root
        assert "No module named 'kconform'" in self.run("-c", "import kconform").text

    def run(self, *arguments, library=""):
        ran = subprocess.run(
            [self._root / "bin" / Path(sys.executable).name, *arguments],
            cwd=self._root,
            env={"PYTHONPATH": str(library), "OMP_NUM_THREADS": "1", "HOME": str(self._root)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=400,
        )
        return Finished(ran.returncode, ran.stdout)
