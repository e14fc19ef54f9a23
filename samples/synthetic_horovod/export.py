"""Writes the job as Nsight Systems exports it: the tables and columns that tb_plugin reads."""

import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

from synthetic_horovod.job import START_EPOCH_US, Fusion, Job

_ON_DEVICE = "start, end, deviceId, streamId, correlationId, globalPid"
_TABLES = {
    "StringIds": "id INTEGER PRIMARY KEY, value",
    "META_DATA_EXPORT": "name, value",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs",
    "TARGET_INFO_GPU": "id, name",
    "PROCESSES": "globalPid, pid, name",
    "ThreadNames": "nameId, globalTid",
    "MPI_RANKS": "globalTid, rank",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{_ON_DEVICE}, demangledName",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{_ON_DEVICE}, bytes, copyKind, srcKind, dstKind",
    "NVTX_EVENTS": "start, end, eventType, text, globalTid, endGlobalTid, textId, domainId, "
    "int64Value",
}
_KERNEL_OF_OPERATOR = {
    "aten::mm": "synthetic_sgemm_128x128_tn",
    "aten::layer_norm": "synthetic_layer_norm_kernel",
    "aten::_foreach_add_": "synthetic_multi_tensor_apply_kernel",
}
_PUSH_POP, _START_END, _DOMAIN_NAME = 59, 60, 75
_DOMAINS = {"HorovodOps": 1, "HorovodTimeline": 2, "HorovodTimelineActivities": 3}
_COMPUTE_STREAM, _HOROVOD_STREAM = 7, 20
_DEVICE_TO_DEVICE = (8, 2, 2)


def write_export(job: Job, path: Path) -> None:
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as connection, connection:
        out = _Database(connection)
        out.add("META_DATA_EXPORT", "SYNTHETIC", "by samples/generate_horovod.py")
        out.add("TARGET_INFO_SESSION_START_TIME", 1000 * START_EPOCH_US)
        for rank in range(job.ranks):
            process = _Process(out, rank)
            process.train(job)
            for fusion in job.fusions:
                process.reduce(fusion)


class _Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._strings = connection, dict[str, int]()
        for table, columns in _TABLES.items():
            connection.execute(f"CREATE TABLE {table} ({columns})")

    def add(self, table: str, *values: object) -> None:
        self._connection.execute(
            f"INSERT INTO {table} VALUES ({'?,' * (len(values) - 1)}?)", values
        )

    def string(self, text: str) -> int:
        if text not in self._strings:
            self._strings[text] = len(self._strings)
            self.add("StringIds", self._strings[text], text)
        return self._strings[text]


class _Process:
    """Its main thread trains, and Horovod's thread launches the reductions and ends the ranges."""

    def __init__(self, out: _Database, rank: int) -> None:
        self._out, self._rank, self._correlations = out, rank, count(1)
        pid = 4000 + 10 * rank
        self._pid = 1 << 48 | pid << 24
        self._main, self._horovod = self._pid | pid, self._pid | pid + 1
        out.add("PROCESSES", self._pid, pid, "python")
        out.add("MPI_RANKS", self._main, rank)
        out.add("TARGET_INFO_GPU", rank, "Synthetic GPU")
        out.add("ThreadNames", out.string("python"), self._main)
        out.add("ThreadNames", out.string("horovod"), self._horovod)
        for name, domain in _DOMAINS.items():
            out.add(
                "NVTX_EVENTS", 0, None, _DOMAIN_NAME, name, self._main, None, None, domain, None
            )

    def train(self, job: Job) -> None:
        for step in job.steps:
            self._push_pop(*step)
        for op_id, (name, start_us, end_us) in enumerate(job.work[self._rank], 1):
            self._push_pop(f"{name}, op_id = {op_id}", start_us - 30, start_us - 5)
            placed = self._launch("cudaLaunchKernel_v7000", start_us, end_us, _COMPUTE_STREAM)
            kernel = self._out.string(_KERNEL_OF_OPERATOR[name])
            self._out.add("CUPTI_ACTIVITY_KIND_KERNEL", *placed, kernel)

    def reduce(self, fusion: Fusion) -> None:
        fused_bytes = sum(each.tensor.size_bytes for each in fusion.negotiations)
        for name, start_us, end_us in fusion.activities:
            if name == "NCCL_ALLREDUCE":
                placed = self._launch("cuLaunchKernelEx", start_us, end_us, _HOROVOD_STREAM)
                kernel = self._out.string("ncclDevKernel_AllReduce_Sum_f32_RING_LL")
                self._out.add("CUPTI_ACTIVITY_KIND_KERNEL", *placed, kernel)
            elif name != "QUEUE":
                placed = self._launch("cudaMemcpyAsync_v3020", start_us, end_us, _HOROVOD_STREAM)
                self._out.add(
                    "CUPTI_ACTIVITY_KIND_MEMCPY", *placed, fused_bytes, *_DEVICE_TO_DEVICE
                )
        for turn, each in enumerate(fusion.negotiations):
            tensor, size_bytes = each.tensor.name, each.tensor.size_bytes
            done_us = fusion.activities[-1].end_us + 1 + 2 * turn
            request = each.enqueued_us[self._rank], done_us + 1
            self._start_end("HorovodOps", "HorovodAllreduce", *request, size_bytes)
            if self._rank == 0:
                negotiation = f"NEGOTIATE_ALLREDUCE {tensor}", min(each.seen_us), each.end_us
                self._start_end("HorovodTimeline", *negotiation)
                operation = f"ALLREDUCE {tensor}", fusion.start_us, done_us
                self._start_end("HorovodTimeline", *operation, size_bytes)
                for name, start_us, end_us in fusion.activities:
                    activity = f"{name} {tensor}", start_us, end_us
                    self._start_end("HorovodTimelineActivities", *activity)

    def _launch(self, call: str, start_us: int, end_us: int, stream: int) -> tuple[int, ...]:
        """Returns the columns that all GPU work has."""
        correlation, start_ns = next(self._correlations), 1000 * start_us
        thread = self._main if stream == _COMPUTE_STREAM else self._horovod
        called = start_ns - 14_000, start_ns - 9000, thread, correlation, self._out.string(call)
        self._out.add("CUPTI_ACTIVITY_KIND_RUNTIME", *called)
        return start_ns, 1000 * end_us, self._rank, stream, correlation, self._pid

    def _push_pop(self, text: str, start_us: int, end_us: int) -> None:
        times_ns = 1000 * start_us, 1000 * end_us
        self._out.add("NVTX_EVENTS", *times_ns, _PUSH_POP, text, self._main, None, None, 0, None)

    def _start_end(
        self, domain: str, text: str, start_us: int, end_us: int, payload: int | None = None
    ) -> None:
        times_ns, threads = (1000 * start_us, 1000 * end_us), (self._main, self._horovod)
        inline, registered = (
            (None, self._out.string(text)) if domain == "HorovodOps" else (text, None)
        )
        row = *times_ns, _START_END, inline, *threads, registered, _DOMAINS[domain], payload
        self._out.add("NVTX_EVENTS", *row)
