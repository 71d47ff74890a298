"""A seeded run of training and graph replays. With a path, it runs under torch.profiler."""

import contextlib
import sys

import torch

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True).cuda()
optimizer = torch.optim.AdamW(layer.parameters())
batch = torch.randn(8, 64, 256, device="cuda")
with torch.no_grad():
    layer(batch)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        layer(batch)
torch.cuda.synchronize()

kinds = [torch.profiler.ProfilerActivity.CUDA]
profiler = torch.profiler.profile(activities=kinds) if sys.argv[1:] else contextlib.nullcontext()
with profiler as peer, torch.cuda.nvtx.range("measured"):
    for _ in range(3):
        loss = layer(batch).square().mean()
        loss.backward()
        optimizer.step()
        graph.replay()
    print(f"{loss.item():.4f}")
    torch.cuda.synchronize()
if peer:
    peer.export_chrome_trace(sys.argv[1])
