import pytest
import torch

from vendors.device import SimulatedDevice, device_function, on_device, put_on_device


@device_function(host=["lengths"])
def add(a, b, lengths=None):
    return a + b + torch.zeros(a.shape)


@pytest.fixture(params=["cuda", "npu"])
def device(request):
    with SimulatedDevice(request.param):
        yield request.param


def test_copies_to_the_host_leave_the_device(device):
    x = put_on_device(torch.ones(2))
    made = [x.cpu(), x.to("cpu"), torch.ones(2), torch.ones_like(x, device="cpu"), torch.ones(2).copy_(x)]
    assert not any(map(on_device, made))
    assert on_device(x)


def test_torch_refuses_to_mix_host_and_device_tensors_other_than_scalars(device):
    x = put_on_device(torch.ones(2))
    assert on_device(x * torch.tensor(2.0))
    with pytest.raises(RuntimeError, match=f"both {device} and the CPU"):
        x * torch.ones(2)


def test_a_stand_in_refuses_tensors_in_the_wrong_place(device):
    x, host = put_on_device(torch.ones(2)), torch.ones(2)
    assert add(x, x, lengths=host).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="add: b must be on the device"):
        add(x, host)
    with pytest.raises(RuntimeError, match="add: lengths must be on the CPU"):
        add(x, x, lengths=x)
