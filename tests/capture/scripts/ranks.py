"""Under torchrun. Rank 1 alone has a faulty kernel, and each rank compiles a function."""

import os

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
library = torch.library.Library("aten", "IMPL")
if dist.get_rank() == 1:
    library.impl("silu", lambda x: x * (x * 1.01).sigmoid(), "CPU")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.SiLU()))
model(torch.randn(4, 8)).sum().backward()
graphs = []


@torch.compile(backend=lambda graph, _: graphs.append(graph) or graph.forward)
def compiled(x):
    y = x.sin()
    os.getpid()
    return y.cos()


compiled(torch.randn(4))
assert len(graphs) == 2, graphs
dist.destroy_process_group()
