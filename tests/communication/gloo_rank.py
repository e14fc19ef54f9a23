"""Records one rank of a gloo job: gloo_rank.py FOLDER RANK RANKS SLOW_RANK."""

import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import profiler


def record(folder, rank, ranks, slow_rank):
    torch.set_num_threads(1)
    store, timeout = f"file://{folder}/store", timedelta(minutes=2)
    dist.init_process_group("gloo", store, timeout, ranks, rank)
    weights = torch.ones(64, 64)
    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU],
        schedule=profiler.schedule(wait=0, warmup=1, active=4, repeat=1),
        record_shapes=True,
        on_trace_ready=lambda done: done.export_chrome_trace(f"{folder}/rank{rank}.json"),
    ) as recording:
        for _ in range(5):
            if rank == slow_rank:
                with profiler.record_function("planted"):
                    time.sleep(0.4)  # long beside what a busy machine adds
            dist.all_reduce(weights @ weights)
            recording.step()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    record(sys.argv[1], *map(int, sys.argv[2:]))
