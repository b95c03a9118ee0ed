"""Defects of a device, for a set-up function to plant in the emulated one. Each is one probe's to find."""

import fcntl
import os
import signal
from contextlib import nullcontext

import torch
import torch.distributed as dist

from kconform import Unavailable

Tensor = torch.Tensor


def _is_there(tensor, dtype):
    return not tensor.is_cpu and tensor.dtype == dtype


def narrows_float64(to=Tensor.to):
    def narrowed(tensor, *args, **kwargs):
        return to(tensor.float().double() if tensor.dtype == torch.float64 else tensor, *args, **kwargs)

    Tensor.to = narrowed


def ignores_strides_of_int8(contiguous=Tensor.contiguous):
    def misread(tensor):
        if not _is_there(tensor, torch.int8) or 0 in tensor.stride():
            return contiguous(tensor)
        return tensor.as_strided((tensor.numel(),), (1,)).view(tensor.shape)

    Tensor.contiguous = misread


def writes_to_a_copy_of_int32(copy=Tensor.copy_):
    def lost(target, source):
        is_part = _is_there(target, torch.int32) and target.storage_offset()
        return copy(target.clone() if is_part else target, source)

    Tensor.copy_ = lost


def has_32_bit_offsets(get=Tensor.__getitem__):
    def wrapped(tensor, index):
        if isinstance(index, slice) and index.start and _is_there(tensor, torch.uint8):
            index = slice(start := index.start % (1 << 32), start + index.stop - index.start)
        return get(tensor, index)

    Tensor.__getitem__ = wrapped


def clones_on_the_host():
    torch.emu.fall_back_to_cpu(torch.ops.aten.clone.default)


def clears_fresh_memory(empty=torch.empty):
    def cleared(*args, **kwargs):
        fresh = empty(*args, **kwargs)
        return fresh.zero_() if _is_there(fresh, torch.int8) else fresh

    torch.empty = cleared


def counts_no_memory():
    torch.emu.memory_allocated = lambda: 0


def has_an_unknown_memory_error(empty=torch.empty):
    def refused(*args, **kwargs):
        try:
            return empty(*args, **kwargs)
        except torch.cuda.OutOfMemoryError:
            raise RuntimeError("status 0x17") from None

    torch.empty = refused


def crashes_in_a_backward():
    torch.autograd.backward = lambda *_: os.kill(os.getpid(), signal.SIGSEGV)


def loses_gradients():
    torch.autograd.backward = lambda *_: None


def never_changes_stream():
    torch.emu.stream = lambda stream: nullcontext()


def runs_streams_in_order():
    stream = torch.emu.stream
    torch.emu.stream = lambda chosen: (torch.emu.synchronize(), stream(chosen))[1]


def replays_nothing():
    torch.emu.EMUGraph.replay = lambda graph: None


def hangs_in_a_replay():
    torch.emu.EMUGraph.replay = lambda graph: signal.pause()


def times_in_microseconds():
    class Event:
        def __init__(self, event=torch.emu.Event, **options):
            self.inner = event(**options)
            self.record = self.inner.record

        def elapsed_time(self, end):
            return 1000 * self.inner.elapsed_time(end.inner)

    torch.emu.Event = Event


def sums_nothing():
    dist.all_reduce = lambda tensor, *_, **__: None


def takes_one_process():
    try:
        fcntl.flock(os.open(__file__, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Unavailable("the device is busy") from None


def stays_taken():
    try:
        os.mkdir(__file__ + ".taken")
    except FileExistsError:
        raise Unavailable("the device needs a reset") from None
