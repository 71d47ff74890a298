"""PyTorch loops with one fault each, or with `fixed` as a second argument, without it."""

import sys
import time

import torch

fault, is_fixed = sys.argv[1], sys.argv[2:] == ["fixed"]
small, large = torch.ones(64, device="cuda"), torch.ones(1 << 27, device="cuda")
host, kept = torch.ones(1 << 24, pin_memory=is_fixed), []


def launches():
    for _ in range(1000):
        small.add_(1)


def launch_bound():
    graph.replay() if is_fixed else launches()


def blocking_sync():
    for _ in range(10):
        large.add_(1)
        is_fixed or small[0].item()
        # The host's own work, which the device's would hide.
        end = time.perf_counter() + 0.0002
        while time.perf_counter() < end:
            pass


def pageable_copies():
    large[: 1 << 24].copy_(host, non_blocking=True)
    large.add_(1)


def allocation_churn():
    torch.empty(1 << 28, device="cuda").fill_(1)
    is_fixed or torch.cuda.empty_cache()


def memory_leak():
    large.add_(1)
    kept.append(torch.ones(1 << 22, device="cuda"))
    is_fixed and kept.clear()


def input_starved():
    next(batches)
    large.add_(1)


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 99

    def __getitem__(self, index):
        is_fixed or time.sleep(0.005)
        return index


batches, graph = iter(torch.utils.data.DataLoader(Slow())), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    launches()
step = globals()[fault]
step()
torch.cuda.synchronize()
torch.cuda.nvtx.mark("go")
start = time.perf_counter_ns()
for _ in range(40):
    step()
torch.cuda.synchronize()
print(time.perf_counter_ns() - start)
