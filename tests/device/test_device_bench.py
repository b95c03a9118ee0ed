"""`kconform bench` with a device's events and streams."""

import pytest
from emulated import OPENING, SUITE

pytestmark = pytest.mark.slow

CASES = """
    op: unary
    defaults: {dtypes: fp32, params: {fn: exp}, backward: false}
    cases:
      - {name: plain, shapes: {d0: 4, d1: 64}, copies: 3, backward: true}
      - {name: queued, shapes: {d0: 4, d1: 65}}
      - {name: converted, shapes: {d0: 4, d1: 66}}
      - {name: unjoined, shapes: {d0: 4, d1: 67}}
      - {name: early, shapes: {d0: 4, d1: 68}}
"""
KERNELS = """
import gc, time
from kconform import conversion

def long_work():
    torch.emu.stall()
    for _ in range(2):
        torch.mm(*[torch.ones(768, 768, device="emu")] * 2)

@backend.kernel("unary")
def unary(x, fn):
    width, is_timed = x.shape[1], not gc.isenabled()
    if width == 65:
        long_work()
    if width == 66:
        with conversion():
            long_work()
    if width > 66 and is_timed:
        side = torch.emu.Stream()
        if width == 67:
            side.wait_stream(torch.emu.current_stream())
        with torch.emu.stream(side):
            if width == 67:
                torch.emu.stall()
            y = x.exp()
        return y
    return x.exp()
"""
# On this device, only a stream that is behind lets another one run early.
BUSY_DEVICE = """
@backend.setup
def setup(session):
    plain = torch.Tensor.sum
    torch.Tensor.sum = lambda self, *more: (torch.emu.stall(), plain(self, *more))[1]
"""
LYING = """
import time

@backend.kernel("unary", backward=False)
def unary(x, fn):
    class Event(torch.Event):
        def elapsed_time(self, other):
            return 1e-6

    torch.emu.Event = lambda **options: Event("emu", **options)
    time.sleep(0.005)
    return x.exp()
"""


def bench(workspace, source, code, *options):
    workspace.write("mine.py", OPENING.format(name="mine") + source)
    arguments = ("--suite", SUITE, "--backend=mine.py", "--device=emu:0", "--rounds=3", "--out=out", *options)
    workspace.kconform("bench", workspace.write("cases.yaml", CASES), *arguments).expect(code)
    return {each["name"]: each for each in workspace.results("out/mine.jsonl").values()}


def test_events_time_the_device_apart_from_the_host(workspace):
    results = bench(workspace, KERNELS + BUSY_DEVICE, 1)
    plain, queued, converted = (results[name]["timing"] for name in ("plain", "queued", "converted"))
    assert plain["clock"] == "events" and plain["backward"]["device_seconds"] > 0
    assert queued["device_seconds"] > 4 * max(queued["host_seconds"], converted["device_seconds"])
    # Work on another stream would lie outside the events.
    assert [results[name]["check"] for name in ("unjoined", "early")] == ["repeat", "repeat"]


def test_events_that_lie_give_way_to_the_clock_of_the_host(workspace):
    timing = bench(workspace, LYING, 0, "-k", "plain")["plain"]["timing"]
    assert timing["clock"] == "host" and timing["device_seconds"] >= 0.005
