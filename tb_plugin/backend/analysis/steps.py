"""What a step is: the event that marks it, the work that it launched, and its window of time."""

import re
from dataclasses import dataclass, replace

import numpy as np

from tb_plugin.backend.analysis.columns import UNKNOWN, Columns, members_of, names_match
from tb_plugin.backend.analysis.operators import causes_of, launched_at_ns
from tb_plugin.backend.model.serving import SERVING_PHASES, SERVING_STEP_NAME, parse_batch
from tb_plugin.backend.model.trace import GPU_WORK, OPERATORS, Events, Kind, is_kind
from tb_plugin.sampler.arrays import NO_ROW, Array, Bools, Ints
from tb_plugin.sampler.interval_set import IntervalSet

STEP_NAME = re.compile(r"^ProfilerStep#([0-9]{1,18})$")
_UNCUT_DURATION = "Uncut dur"  # an export writes it on each slice that it cuts short
_MICROSECONDS = re.compile(r"[0-9]{1,15}(\.[0-9]*)?")
_GPU_MARKS = (Kind.GPU_ANNOTATION, Kind.KERNEL)


def without_step_number(name: str) -> str:
    """The name under which an event is totalled: every `ProfilerStep#N` is `ProfilerStep*`."""
    return STEP_NAME.sub("ProfilerStep*", name)


@dataclass(frozen=True)
class Steps:
    """A trace's steps in time order, as parallel columns. What a trace does not say is UNKNOWN."""

    number: Ints
    event: Ints
    start_ns: Ints  # the window that is timed: the host's, or the GPU's where `is_on_gpu`
    end_ns: Ints
    host_start_ns: Ints  # the marking event's own window, which says what the step launched
    host_end_ns: Ints
    gpu_start_ns: Ints  # from the first work that the step launched to the end of the last
    gpu_end_ns: Ints
    phase: Ints  # a position in SERVING_PHASES
    batch_size: Ints
    tokens: Ints
    uncut_ns: Ints  # the host window's length before an export cut it
    is_cut: Bools  # whether an export holds only a part of the timed window
    is_on_gpu: Bools  # the same for all the steps of a trace

    @classmethod
    def of_windows(cls, number: Ints, event: Ints, start_ns: Ints, end_ns: Ints) -> "Steps":
        """Steps of which only the host's windows are known."""
        unknown, no = np.full(len(number), UNKNOWN), np.zeros(len(number), bool)
        return cls(
            *(number, event, start_ns, end_ns, start_ns, end_ns),
            *(unknown, unknown, unknown, unknown, unknown, unknown),
            is_cut=no,
            is_on_gpu=no,
        )

    @property
    def window(self) -> IntervalSet:
        return IntervalSet.union(self.start_ns, self.end_ns)

    @property
    def host_window(self) -> IntervalSet:
        return IntervalSet.union(self.host_start_ns, self.host_end_ns)

    @property
    def concurrency(self) -> float:
        """How many are under way at once: 1, unless several processes each mark their own."""
        return max(1, int((self.end_ns - self.start_ns).sum()) / max(1, self.window.total_ns))

    def only(self, is_kept: Bools) -> "Steps":
        return Steps(*[column[is_kept] for column in vars(self).values()])

    def is_of_phase(self, phase: str) -> Bools:
        is_of: Bools = self.phase == SERVING_PHASES.index(phase)
        return is_of

    def hold(self, events: Events, rows: Ints) -> Bools:
        """Whether each event starts in a step. In steps of the host, GPU work counts by launch."""
        are_on_gpu = is_kind(events.kind[self.event], _GPU_MARKS).any()
        at_ns = events.start_ns[rows] if are_on_gpu else launched_at_ns(events, rows)
        return self.host_window.holds(at_ns)

    def at(self, time_ns: Ints) -> Ints:
        """The number of the step around each time on the host, or UNKNOWN."""
        return np.append(self.number, UNKNOWN)[self.position_at(time_ns)]

    def position_at(self, time_ns: Ints) -> Ints:
        """The position of the step around each time on the host, or NO_ROW."""
        begun = np.searchsorted(self.host_start_ns, time_ns, "right")
        return np.where(time_ns < np.append(0, self.host_end_ns)[begun], begun - 1, NO_ROW)

    def last_begun(self, time_ns: Ints) -> Ints:
        """The number of the last step to begin on the host by each time, or UNKNOWN."""
        begun = np.searchsorted(self.host_start_ns, time_ns, "right")
        return np.append(UNKNOWN, self.number)[begun]


def find_steps(trace: Columns, operators: Ints) -> Steps:
    """Each `ProfilerStep#N` among the operators, or else a serving engine's steps."""
    steps = find_profiler_steps(trace, operators)
    return _measured(trace, steps) if len(steps.number) else find_serving_steps(trace, operators)


def find_serving_steps(trace: Columns, operators: Ints) -> Steps:
    """The innermost of a serving engine's step annotations.

    They are numbered from 0. If the profiler marks steps too, each takes the number of the one
    that it begins in, so that a number means one thing in every view.
    """
    events = trace.events
    rows = _in_time_order(trace, operators[names_match(trace, operators, SERVING_STEP_NAME)])
    rows = rows[np.argsort(events.thread[rows], kind="stable")]
    start_ns, thread = events.start_ns[rows], events.thread[rows]
    holds_next = np.zeros(len(rows), bool)
    holds_next[:-1] = start_ns[1:] < (start_ns + events.duration_ns[rows])[:-1]
    holds_next[:-1] &= thread[1:] == thread[:-1]
    rows = _in_time_order(trace, rows[~holds_next])
    start_ns, number = events.start_ns[rows], np.arange(len(rows))
    if len(rows) and len((outer := find_profiler_steps(trace, operators)).number):
        number = outer.at(start_ns)
    end_ns = start_ns + events.duration_ns[rows]
    return _measured(trace, Steps.of_windows(number, rows, start_ns, end_ns))


def find_marked_steps(trace: Columns, marker: str) -> Steps:
    """The outermost events whose name holds `marker`, numbered from 0. The host's come first."""
    events, pattern = trace.events, re.compile(re.escape(marker))
    for kinds in (OPERATORS, [Kind.PYTHON_FRAME], [Kind.GPU_ANNOTATION], [Kind.KERNEL, Kind.OTHER]):
        rows = np.flatnonzero(is_kind(events.kind, kinds))
        if len(rows := rows[names_match(trace, rows, pattern)]):
            break
    rows = _in_time_order(trace, rows)
    end_ns = np.maximum.accumulate(events.start_ns[rows] + events.duration_ns[rows])
    # Those that overlap, as on several threads, make one step.
    firsts = np.flatnonzero(events.start_ns[rows] >= np.append(-1, end_ns)[:-1])
    lasts = np.append(firsts, len(rows))[1:] - 1
    rows, end_ns = rows[firsts], end_ns[lasts]
    steps = Steps.of_windows(np.arange(len(rows)), rows, events.start_ns[rows], end_ns)
    return _measured(trace, steps)


def find_profiler_steps(trace: Columns, operators: Ints) -> Steps:
    """Each `ProfilerStep#N`, with only its window on the host."""
    events = trace.events
    rows = _in_time_order(trace, operators[names_match(trace, operators, STEP_NAME)])
    numbers = [int(name.partition("#")[2]) for name in trace.strings(events.name[rows])]
    start_ns = events.start_ns[rows]
    end_ns = start_ns + events.duration_ns[rows]
    return Steps.of_windows(np.array(numbers, np.int64), rows, start_ns, end_ns)


def _in_time_order(trace: Columns, marks: Ints) -> Ints:
    """Those of one member, since each marks every step: the first with the most marks."""
    member = members_of(trace, marks)
    marks = marks[member == np.argmax(np.bincount(member, minlength=1))]
    order = np.lexsort((-trace.events.duration_ns[marks], trace.events.start_ns[marks]))
    in_order: Ints = marks[order]
    return in_order


def _measured(trace: Columns, steps: Steps) -> Steps:
    """Fills in what the steps' names and args say, and the work that they launched."""
    if not len(steps.number):
        return steps
    steps = _with_cuts(trace, _with_batches(trace, steps))
    if is_kind(trace.events.kind[steps.event], _GPU_MARKS).any():
        return replace(steps, gpu_start_ns=steps.start_ns, gpu_end_ns=steps.end_ns)
    return _with_gpu_work(trace, steps)


def _with_batches(trace: Columns, steps: Steps) -> Steps:
    names, name_at = np.unique(trace.events.name[steps.event], return_inverse=True)
    values = []
    for phase, requests, tokens in map(parse_batch, trace.strings(names)):
        known = SERVING_PHASES.index(phase) if phase else None, requests, tokens
        values.append([UNKNOWN if value is None else value for value in known])
    phases, batch_sizes, token_counts = np.array(values, np.int64).T[:, name_at].copy()
    return replace(steps, phase=phases, batch_size=batch_sizes, tokens=token_counts)


def _with_cuts(trace: Columns, steps: Steps) -> Steps:
    """An export is one range of time, so it can cut only the first step and the last."""
    uncut_ns, ends = steps.uncut_ns.copy(), [0, -1]
    for at, args in zip(ends, trace.args_of(steps.event[ends]), strict=True):
        if _MICROSECONDS.fullmatch(uncut_us := str(args.get(_UNCUT_DURATION))):
            uncut_ns[at] = round(1000 * float(uncut_us))
    return replace(steps, uncut_ns=uncut_ns, is_cut=uncut_ns != UNKNOWN)


def _with_gpu_work(trace: Columns, steps: Steps) -> Steps:
    """Times the steps on the GPU if most of their work runs after their host windows close."""
    events = trace.events
    work = np.flatnonzero(is_kind(events.kind, GPU_WORK))
    cause = causes_of(events, work)
    owner = steps.position_at(events.start_ns[cause])
    is_owned = (cause != NO_ROW) & (owner != NO_ROW)
    is_owned &= members_of(trace, cause) == members_of(trace, steps.event[:1])
    work, owner = work[is_owned], owner[is_owned]
    start_ns, duration_ns = events.start_ns[work], events.duration_ns[work]
    end_ns = start_ns + duration_ns

    first_ns, last_ns = np.full(len(steps.number), np.iinfo(np.int64).max), steps.gpu_end_ns.copy()
    np.minimum.at(first_ns, owner, start_ns)
    np.maximum.at(last_ns, owner, end_ns)
    first_ns[last_ns == UNKNOWN] = UNKNOWN
    steps = replace(steps, gpu_start_ns=first_ns, gpu_end_ns=last_ns)
    late_ns = np.clip(end_ns - steps.host_end_ns[owner], 0, duration_ns)
    if 2 * late_ns.sum() <= duration_ns.sum():
        return steps
    is_cut, last = steps.is_cut.copy(), np.argmax(end_ns)
    is_cut[owner[last]] |= _UNCUT_DURATION in trace.args_of(work[[last]])[0]
    return _timed_on_gpu(replace(steps, is_cut=is_cut))


def _timed_on_gpu(steps: Steps) -> Steps:
    """No time counts twice: a window begins no sooner than the one before it ends.

    A step that launched nothing keeps what is left of its host window.
    """
    has_work = steps.gpu_end_ns != UNKNOWN
    end_ns = np.maximum.accumulate(np.where(has_work, steps.gpu_end_ns, steps.host_end_ns))
    start_ns = np.where(has_work, steps.gpu_start_ns, steps.host_start_ns)
    start_ns[1:] = np.maximum(start_ns[1:], end_ns[:-1])
    return replace(steps, start_ns=start_ns, end_ns=end_ns, is_on_gpu=np.ones(len(end_ns), bool))


def longest_of_each(lengths: Array, max_count: int) -> tuple[Ints, int]:
    """Splits steps into at most `max_count` runs. Returns each run's longest, and a run's size."""
    each = max(1, -(-len(lengths) // max_count))
    runs = np.pad(lengths, (0, -len(lengths) % each)).reshape(-1, each)
    return each * np.arange(len(runs)) + runs.argmax(axis=1), each
