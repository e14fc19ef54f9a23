"""Records a two-rank DDP run of a small transformer on the CPU: traces and execution traces."""

import argparse
import gzip
import os
import re
import sys
import sysconfig
import tempfile
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn, profiler
from torch.multiprocessing.spawn import spawn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

RANKS = 2
WAIT_STEPS, WARMUP_STEPS, ACTIVE_STEPS = 1, 2, 3
STEPS = WAIT_STEPS + WARMUP_STEPS + ACTIVE_STEPS
EXECUTION_TRACE_STEP = STEPS - 2  # the middle one of those profiled
BATCH, TOKENS, VOCABULARY, WIDTH, HEADS, LAYERS = 8, 64, 1024, 128, 4, 2
BUCKET_MB = 1  # small, so that all-reduces start while the backward pass still runs


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.positions = nn.Parameter(torch.zeros(TOKENS, WIDTH))
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, dropout=0.0, batch_first=True)
            for _ in range(LAYERS)
        )
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(TOKENS)
        hidden = self.tokens(tokens) + self.positions
        for layer in self.layers:
            hidden = layer(hidden, mask, is_causal=True)
        logits: Tensor = self.head(hidden)
        return logits


def run_rank(rank: int, scratch: Path) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    store = f"file://{scratch / 'store'}"  # a TCP store would listen on every interface
    dist.init_process_group(
        "gloo", init_method=store, rank=rank, world_size=RANKS, timeout=timedelta(minutes=2)
    )
    try:
        train(rank, scratch)
        dist.barrier()
    finally:
        dist.destroy_process_group()


def train(rank: int, scratch: Path) -> None:
    text = torch.randint(VOCABULARY, (RANKS * STEPS * BATCH, TOKENS + 1))
    dataset = TensorDataset(text[:, :-1], text[:, 1:])
    loader = DataLoader(dataset, BATCH, sampler=DistributedSampler(dataset))
    model = DistributedDataParallel(Transformer(), bucket_cap_mb=BUCKET_MB)
    optimizer = torch.optim.AdamW(model.parameters())

    observer = profiler.ExecutionTraceObserver()
    observer.register_callback(str(scratch / f"rank{rank}.et.json"))
    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU],
        schedule=profiler.schedule(
            wait=WAIT_STEPS, warmup=WARMUP_STEPS, active=ACTIVE_STEPS, repeat=1
        ),
        on_trace_ready=profiler.tensorboard_trace_handler(str(scratch), f"rank{rank}"),
        record_shapes=True,
        profile_memory=True,
        with_stack=True,
    ) as profile:
        for step, (tokens, targets) in enumerate(loader):
            loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), targets.flatten())
            torch.autograd.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
            # `profile.step` closes one ProfilerStep and opens the next. The observer must see both
            # ends of its step.
            if step + 1 == EXECUTION_TRACE_STEP:
                observer.start()
            profile.step()
            if step == EXECUTION_TRACE_STEP:
                observer.stop()
    observer.unregister_callback()


def scrub(text: bytes, scratch: Path) -> bytes:
    """Removes this machine's folders and name. It edits the text, to keep the writer's layout."""
    folders = {scratch, Path(__file__).parent, Path(torch.__file__).parents[1]}
    folders |= {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")}
    spellings = {os.fsencode(each) for folder in folders for each in (folder, folder.resolve())}
    for folder in sorted(spellings, key=len, reverse=True):  # one may lie inside another
        text = text.replace(b'"' + folder + b"/", b'"')
    return re.sub(rb'("host_name":\s*")[^"]*', rb"\1localhost", text)


def record(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        spawn(run_rank, (scratch,), nprocs=RANKS)  # type: ignore[no-untyped-call]
        for rank in range(RANKS):
            [trace] = scratch.glob(f"rank{rank}.*.pt.trace.json")
            # With the trace's stamp in its name, a later recording cannot overwrite half a pair.
            execution_trace = trace.with_name(trace.name.replace(".pt.trace.", ".et."))
            (scratch / f"rank{rank}.et.json").rename(execution_trace)
            for file in (trace, execution_trace):
                target = out / f"{file.name}.gz"
                target.write_bytes(gzip.compress(scrub(file.read_bytes(), scratch), mtime=0))
                print(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parent / "runs" / "cpu-ddp"
    parser.add_argument("out", nargs="?", type=Path, default=default, help="the run's folder")
    record(parser.parse_args().out)


if __name__ == "__main__":
    main()
