"""Plays actions on one rank's threads and streams, which gives them their times."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from random import Random
from typing import Any

from synthetic_llm import actions, gpu
from synthetic_llm.allocator import Allocator
from synthetic_llm.header import GROUP_DESCRIPTION, GROUP_NAME, START_NS, Place
from synthetic_llm.training import Training
from synthetic_llm.truth import Truth, Work, widen
from synthetic_llm.writer import Args, TraceWriter, Track

# Pauses at each collective: yields when this rank arrives and the transfer's time, and is sent
# the time at which the collective ends.
Play = Generator[tuple[int, int], int, None]

_CALLBACK_IDS = {
    "cudaMemcpyAsync": 41,
    "cudaMemsetAsync": 51,
    "cudaStreamSynchronize": 131,
    "cudaStreamWaitEvent": 147,
    "cudaLaunchKernel": 211,
    "cudaLaunchKernelExC": 430,
}
_THROTTLED_CLOCK_MHZ, _CLOCK_STEP_MHZ = 1590, 15
_PYTHON_NS, _DISPATCH_NS, _CALL_NS, _LAUNCH_LATENCY_NS, _STREAM_GAP_NS = (
    9000,
    2500,
    5500,
    4000,
    1200,
)
_WAKE_THREAD_NS = 90_000


class Rank:
    def __init__(
        self, place: Place, training: Training, out: TraceWriter, seed: int, is_slow: bool
    ) -> None:
        self.place, self.out, self.truth = place, out, Truth()
        self._training, self._allocator = training, Allocator(training.resident_bytes)
        self._random = Random(f"{seed} {place.rank}")
        self._top_clock_mhz = _THROTTLED_CLOCK_MHZ if is_slow else gpu.FULL_CLOCK_MHZ
        self._clock_mhz = self._top_clock_mhz
        self._thread = place.main_thread
        self.now_ns = START_NS + self._about(200_000)  # on the host
        self._free_ns = {place.compute_stream: START_NS, place.nccl_stream: START_NS}
        self._collective_ends_ns: dict[str, int] = {}
        self._external_ids, self._correlations, self._seqs = count(1), count(1), count(1)
        self._external_id = self._first_sequence = 0
        self._launched_ns: dict[Track, tuple[int, int]] = {}  # by the innermost annotation

    def play_step(self, step: int) -> Play:
        self._first_sequence = step * self._training.sequences_per_step
        with self._annotation(f"ProfilerStep#{step}"):
            yield from self._play(self._training.step)
        self.truth.settle()

    def _play(self, body: Iterable[actions.Action]) -> Play:
        for action in body:
            match action:
                case actions.Operator():
                    with self._operator(action):
                        yield from self._play(action.body)
                case actions.Annotation():
                    with self._annotation(action.name):
                        yield from self._play(action.body)
                case actions.Backward():
                    self._switch_to(self.place.autograd_thread)
                    yield from self._play(action.body)
                    self._switch_to(self.place.main_thread)
                case actions.Collective():
                    yield from self._communicate(action)
                case _:
                    self._do(action)

    def _do(self, action: actions.Leaf) -> None:
        stream = self.place.compute_stream
        match action:
            case actions.Kernel():
                work_ns = self._about(action.work_ns * gpu.FULL_CLOCK_MHZ // self._clock_mhz, 0.02)
                args = gpu.launch_args(action)
                self._enqueue("compute", "kernel", action, work_ns, args)
            case actions.Transfer():
                work_ns = self._about(action.work_ns, 0.02)
                rate = round(action.size_bytes / work_ns, 6)
                args = {"bytes": action.size_bytes, "memory bandwidth (GB/s)": rate}
                self._enqueue("memory", action.category, action, work_ns, args)
            case actions.WaitFor():
                self._call("cudaStreamWaitEvent")
                end_ns = self._collective_ends_ns.pop(action.tag)
                self._free_ns[stream] = max(self._free_ns[stream], end_ns)
            case actions.Synchronize():
                self._call("cudaStreamSynchronize", until_ns=self._free_ns[stream])
            case actions.ChangeClock():
                drop_mhz = _CLOCK_STEP_MHZ * int(5 * self._random.random())
                self._clock_mhz = self._top_clock_mhz - drop_mhz
                time_ns, track = max(self.now_ns, self._free_ns[stream]), Track(stream.pid, 0)
                self.out.counter("SM clock", track, time_ns, {"MHz": self._clock_mhz})
            case actions.Allocate():
                self._note_memory(self._allocator.allocate(action.tag, action.size_bytes))
            case actions.Free():
                self._note_memory(self._allocator.free(action.tag))

    def _communicate(self, collective: actions.Collective) -> Play:
        place, kernel = self.place, collective.kernel
        args = {
            "Collective name": collective.name,
            "In msg nelems": collective.in_elements,
            "Out msg nelems": collective.out_elements,
            "Group size": place.ranks,
            "dtype": collective.dtype.name,
            "In split size": "[]",
            "Out split size": "[]",
            "Process Group Name": GROUP_NAME,
            "Process Group Description": GROUP_DESCRIPTION,
            "Process Group Ranks": place.group_ranks,
            "Seq": next(self._seqs),
        }
        with self._host_slice("cpu_op", "record_param_comms", {**args, "Rank": place.rank}):
            owner_id = self._external_id
            with self._annotation(collective.annotation):
                self._external_id = owner_id  # Kineto links a launch to an operator
                self._call("cudaStreamWaitEvent")
                ids = self._launch(kernel.call)
                start_ns = self._next_start_ns(place.nccl_stream, place.compute_stream)
                # No two ranks arrive in one nanosecond, so the last to arrive is never in doubt.
                start_ns += (place.rank - start_ns) % place.ranks
                end_ns = yield start_ns, self._about(kernel.work_ns, 0.03)
                args = {**ids, **gpu.launch_args(kernel), **args}
                self._run("comm", "kernel", kernel.name, place.nccl_stream, start_ns, end_ns, args)
        self._collective_ends_ns[collective.tag] = end_ns

    @contextmanager
    def _operator(self, operator: actions.Operator) -> Iterator[None]:
        args: dict[str, Any] = {}
        if operator.inputs:
            args["Input type"] = [operator.dtype.input_type] * len(operator.inputs)
            args["Input Dims"] = operator.inputs
        if operator.sequence is not None:
            sequence = self._first_sequence + operator.sequence
            is_forward = self._thread == self.place.main_thread
            args |= {"Sequence number": sequence, "Fwd thread id": 0 if is_forward else 1}
            self.now_ns += self._about(_PYTHON_NS)
            if operator.has_flow:
                self.out.flow("fwdbwd", sequence, self._thread, self.now_ns, opens=is_forward)
        with self._host_slice("cpu_op", operator.name, args):
            yield

    @contextmanager
    def _annotation(self, name: str) -> Iterator[None]:
        outer_launched_ns, self._launched_ns = self._launched_ns, {}
        with self._host_slice("user_annotation", name, {}):
            args = {"External id": self._external_id}
            self.now_ns += self._about(_PYTHON_NS)
            yield
        for stream, (start_ns, end_ns) in self._launched_ns.items():
            self._slice("gpu_user_annotation", name, stream, start_ns, end_ns, args)
        self._launched_ns = outer_launched_ns

    @contextmanager
    def _host_slice(self, category: str, name: str, args: Args) -> Iterator[None]:
        start_ns, outer_id, own_id = self.now_ns, self._external_id, next(self._external_ids)
        self._external_id = own_id
        self.now_ns += self._about(_DISPATCH_NS)
        yield
        self.now_ns += self._about(_DISPATCH_NS)
        args = {"External id": own_id, "Record function id": 0, **args, "Ev Idx": own_id - 1}
        self._slice(category, name, self._thread, start_ns, self.now_ns, args)
        self._external_id = outer_id
        self.now_ns += self._about(_DISPATCH_NS // 4)

    def _call(self, name: str, until_ns: int = 0) -> int:
        start_ns, correlation = self.now_ns, next(self._correlations)
        end_ns = max(start_ns, until_ns) + self._about(_CALL_NS)
        args = {"External id": self._external_id, "cbid": _CALLBACK_IDS[name]}
        args["correlation"] = correlation
        self._slice("cuda_runtime", name, self._thread, start_ns, end_ns, args)
        self.now_ns = end_ns + self._about(_DISPATCH_NS // 4)
        return correlation

    def _launch(self, call: str) -> Args:
        start_ns = self.now_ns
        correlation = self._call(call)
        self.out.flow("ac2g", correlation, self._thread, start_ns, opens=True)
        return {"External id": self._external_id, "correlation": correlation}

    def _enqueue(
        self,
        work: Work,
        category: str,
        action: actions.Kernel | actions.Transfer,
        work_ns: int,
        args: Args,
    ) -> None:
        args, stream = {**self._launch(action.call), **args}, self.place.compute_stream
        start_ns = self._next_start_ns(stream)
        self._run(work, category, action.name, stream, start_ns, start_ns + work_ns, args)

    def _next_start_ns(self, *streams: Track) -> int:
        free_ns = max(self._free_ns[stream] for stream in streams) + self._about(_STREAM_GAP_NS)
        return max(free_ns, self.now_ns + self._about(_LAUNCH_LATENCY_NS))

    def _run(
        self,
        work: Work,
        category: str,
        name: str,
        stream: Track,
        start_ns: int,
        end_ns: int,
        args: Args,
    ) -> None:
        args = {"device": stream.pid, "context": 1, "stream": stream.tid, **args}
        self._slice(category, name, stream, start_ns, end_ns, args)
        self.out.flow("ac2g", args["correlation"], stream, start_ns, opens=False)
        self.truth.add_gpu_work(work, start_ns, end_ns)
        self._free_ns[stream] = end_ns
        self._launched_ns[stream] = widen(self._launched_ns.get(stream), start_ns, end_ns)

    def _slice(
        self, category: str, name: str, track: Track, start_ns: int, end_ns: int, args: Args
    ) -> None:
        self.out.slice(category, name, track, start_ns, end_ns, args)
        self.truth.add_slice(start_ns, end_ns)

    def _note_memory(self, args: Args) -> None:
        args = {**args, "Device Id": self.place.device, "Device Type": 1}
        self.out.instant("[memory]", self._thread, self.now_ns, args)
        self.now_ns += self._about(_DISPATCH_NS // 4)

    def _switch_to(self, thread: Track) -> None:
        self._thread = thread
        self.now_ns += self._about(_WAKE_THREAD_NS)

    def _about(self, mean_ns: int, spread: float = 0.4) -> int:
        # Of Random's methods, only `random` is promised to stay the same across Python versions.
        return round(mean_ns * (1 + spread * (2 * self._random.random() - 1)))
