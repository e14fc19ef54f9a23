"""Measures what annotate_collectives adds to each gradient collective, on two gloo ranks.

The model is tiny, with a bucket for each parameter, so that a step is little but collectives. Run
it under `nsys profile` to include the cost of a tool that listens to the ranges.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.multiprocessing.spawn import spawn
from torch.nn.parallel import DistributedDataParallel

import tb_plugin

RANKS, WIDTH = 2, 16
WARMUP_STEPS = 3  # DDP makes its final buckets after the first step
WAYS = {"DDP alone": None, "With ranges": False, "With ranges and parameter names": True}


def build(collectives: int, parameter_names: bool | None) -> DistributedDataParallel:
    layers = [nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(collectives)]
    bucket_mb = WIDTH * WIDTH * 4 / 2**20
    model = DistributedDataParallel(nn.Sequential(*layers), bucket_cap_mb=bucket_mb)
    if parameter_names is not None:
        tb_plugin.record.annotate_collectives(model, parameter_names=parameter_names)
    return model


def backward_s(model: DistributedDataParallel) -> float:
    loss = model(torch.ones(1, WIDTH)).sum()
    dist.barrier()
    started_s = time.perf_counter()
    loss.backward()
    return time.perf_counter() - started_s


def measure(collectives: int, steps: int) -> dict[str, float]:
    """The median time a collective. The ways take turns, so that a busy moment falls on all."""
    models = {way: build(collectives, names) for way, names in WAYS.items()}
    times_s: dict[str, list[float]] = {way: [] for way in WAYS}
    for _ in range(WARMUP_STEPS + steps):
        for way, model in models.items():
            times_s[way].append(backward_s(model))
    for model in models.values():
        if model._get_ddp_logging_data()["num_buckets_reduced"] != collectives:  # type: ignore[no-untyped-call]
            raise SystemExit("DDP did not give each parameter a bucket")
    return {
        way: 1e6 * statistics.median(each[WARMUP_STEPS:]) / collectives
        for way, each in times_s.items()
    }


def run_rank(rank: int, folder: str, collectives: int, steps: int) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", timedelta(minutes=2), RANKS, rank)
    times_us = measure(collectives, steps)
    dist.barrier()
    dist.destroy_process_group()
    if rank == 0:
        alone_us = times_us["DDP alone"]
        print("| Backward pass | µs a collective | Added µs | Ratio |\n|---|---|---|---|")
        for way, us in times_us.items():
            print(f"| {way} | {us:.1f} | {us - alone_us:.1f} | {us / alone_us:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--collectives", type=int, default=100, help="in each step")
    parser.add_argument("--steps", type=int, default=50)
    given = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory() as folder:
        spawn(run_rank, (folder, given.collectives, given.steps), nprocs=RANKS)  # type: ignore[no-untyped-call]


if __name__ == "__main__":
    main()
