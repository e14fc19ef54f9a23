"""The runs that the timeline's tests open. Times are microseconds."""

from tests.builder import annotation, complete, kernel, operator, write_trace
from tests.communication.jobs import collective, step, write_rank
from tests.server import TensorBoard
from tests.timeline.training import training_step

HOST, AUTOGRAD, STREAM, DENSE = "thread 100", "thread 101", "stream 7", "stream 8"
NEEDLES_US = (1200.2, 1500.2, 1800.2)


def across(time_us):
    """Where a time is on the plot, while that shows the whole 2 ms of "model" or "job"."""
    return (time_us + 10) / 2020


def _model():
    """Step 3 trains. In step 4, three kernels of 3 ns hide among 2,000 longer ones."""
    dense = {"pid": 0, "tid": 8}
    memory = {"Device Type": 1, "Device Id": 0, "Addr": 8, "Bytes": 10**6, "Total Reserved": 0}
    allocation = complete("cpu_instant_event", "[memory]", 1100, 0, **memory)
    allocation["args"]["Total Allocated"] = 3 * 10**6
    return [
        *training_step(),
        annotation("ProfilerStep#4", 1000, 1000),
        allocation | {"ph": "i", "s": "t"},
        *(kernel("hay", 1000 + i / 2, 0.1, dense) for i in range(2000)),
        *(kernel(f"needle_{n}", ts, 0.003, dense) for n, ts in enumerate(NEEDLES_US)),
    ]


def _rank(starts_us, waits_us, clock_us):
    """Two all-reduces, which end at 900 and 1,900 us."""
    events = [step(1, starts_us, 2000 - starts_us), operator("aten::mm", 300 - waits_us / 4, 50)]
    for number, end_us in enumerate((900, 1900)):
        events += [kernel("gemm", end_us - 700, 500 - waits_us)]
        events += collective(end_us, 100 + waits_us, ranks=3, Seq=number)
    return [event | {"ts": event["ts"] + clock_us} for event in events]


def start_timeline_server(folder):
    runs = folder / "runs"
    write_trace(runs / "model/w.json", _model())
    # Rank 1 begins to record 100 us late, and arrives last. Rank 2's clock is 5 s ahead.
    for rank, facts in enumerate([(0, 400, 0), (100, 0, 0), (0, 200, 5_000_000)]):
        write_rank(runs / "job", rank, _rank(*facts))
    streams = [kernel(f"k{tid}", 0, 10, {"pid": 0, "tid": tid}) for tid in range(3000)]
    write_trace(runs / "tall/w.json", streams)
    write_trace(runs / "torn/a.json", [operator("aten::mm", 0, 10)], rank=0)
    (runs / "torn/b.1.pt.trace.json").write_text("version https://git-lfs.github.com/spec/v1\n")
    return TensorBoard(["--logdir", "runs", "--profiler_cache_dir", "cache"], folder)
