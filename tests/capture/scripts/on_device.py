"""On the emulated accelerator, whose memory the host cannot read."""

import torch
import torch_emu

library = torch.library.Library("aten", "IMPL")
library.impl("silu", lambda x: x * (x * 1.01).sigmoid(), "PrivateUse1")
model = torch.nn.Sequential(torch.nn.Linear(16, 9000), torch.nn.SiLU()).to("emu")
x = torch.randn(500, 16).to("emu")
model(x).mean(1).sum().backward()
with torch_emu.graph(torch_emu.EMUGraph()):
    x.tanh()
(x * 1000).exp()
