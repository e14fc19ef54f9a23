"""Small traces whose numbers can be checked by hand. Times are microseconds."""

import gzip
import json

HOST = {"pid": 100, "tid": 100}
STREAM = {"pid": 0, "tid": 7}


def complete(category, name, ts, dur, place=HOST, **args):
    return {"ph": "X", "cat": category, "name": name, **place, "ts": ts, "dur": dur, "args": args}


def operator(name, ts, dur, place=HOST, **args):
    return complete("cpu_op", name, ts, dur, place, **args)


def annotation(name, ts, dur, place=HOST, **args):
    return complete("user_annotation", name, ts, dur, place, **args)


def launch(ts, dur, correlation, place=HOST, **args):
    return complete(
        "cuda_runtime", "cudaLaunchKernel", ts, dur, place, correlation=correlation, **args
    )


def kernel(name, ts, dur, place=STREAM, **args):
    return complete("kernel", name, ts, dur, place, **args)


def frame(name, ts, dur, place=HOST):
    return complete("python_function", name, ts, dur, place)


def allocation(ts, size, address=None, total=None, reserved=None, device=0, place=HOST):
    """A negative size is a release, and a device of None is the CPU."""
    args = {"Bytes": size, "Addr": address, "Total Allocated": total, "Total Reserved": reserved}
    args |= {"Device Type": int(device is not None), "Device Id": -1 if device is None else device}
    args = {key: value for key, value in args.items() if value is not None}
    return {"ph": "i", "s": "t", "name": "[memory]", **place, "ts": ts, "args": args}


def counter(name, ts, place=HOST, **series):
    return {"ph": "C", "name": name, **place, "ts": ts, "args": series}


def trace_text(events, rank=None, **metadata):
    if rank is not None:
        metadata["distributedInfo"] = {"rank": rank}
    return json.dumps({"schemaVersion": 1, **metadata, "traceEvents": events})


def write_trace(path, events, rank=None, **metadata):
    data = trace_text(events, rank, **metadata).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path
