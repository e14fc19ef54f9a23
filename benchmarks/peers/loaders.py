"""Runs in the peers' Python, so it imports nothing of ours. Prints one JSON object."""

import json
import sys
import time
from importlib import metadata
from pathlib import Path
from typing import Any


def find(package: str) -> dict[str, Any]:
    try:
        found = metadata.distribution(package)
    except metadata.PackageNotFoundError:
        return {}
    return {"version": found.version, "site": str(found.locate_file(""))}


def torch_tb_profiler(trace: str) -> dict[str, Any]:
    """What the plugin does before it lists a run. Its trace view would take longer still."""
    from torch_tb_profiler import io  # type: ignore[import-not-found]
    from torch_tb_profiler.profiler import RunLoader  # type: ignore[import-not-found]

    loader = RunLoader("run", str(Path(trace).parent), io.Cache(str(Path.cwd())))
    started_s = time.perf_counter()
    run = loader.load()
    time_s = time.perf_counter() - started_s
    profiles = [each for each in run.profiles.values() if each.worker == "worker"]
    if not profiles:
        raise SystemExit(1)  # it has only logged the cause
    table = profiles[0].kernel_table
    if not table:
        return {"time_s": time_s, "kernels": 0}
    calls = [column["name"] for column in table["data"]["columns"]].index("Calls")
    return {"time_s": time_s, "kernels": int(sum(row[calls] for row in table["data"]["rows"]))}


def hta(trace: str) -> dict[str, Any]:
    """Loading alone, with no analysis. By default it would drop the last step after reading it."""
    from hta.trace_analysis import TraceAnalysis  # type: ignore[import-not-found]

    started_s = time.perf_counter()
    loaded = TraceAnalysis(trace_dir=str(Path(trace).parent), include_last_profiler_step=True).t
    time_s = time.perf_counter() - started_s
    ids = [
        i for name, i in loaded.symbol_table.get_sym_id_map().items() if name.lower() == "kernel"
    ]
    kernels = sum(int(events["cat"].isin(ids).sum()) for events in loaded.traces.values())
    return {"time_s": time_s, "kernels": kernels}


if __name__ == "__main__":
    jobs = {"find": find, "torch-tb-profiler": torch_tb_profiler, "HolisticTraceAnalysis": hta}
    print(json.dumps(jobs[sys.argv[1]](sys.argv[2])), flush=True)
