"""What each fix, and several together, would save in one step, by replaying the job."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from tb_plugin.backend.files.location import AnyPath
from tb_plugin.backend.findings.fix import Fix
from tb_plugin.backend.findings.stats import DeviceStats, RunStats
from tb_plugin.backend.model.notes import Note, info, warning
from tb_plugin.backend.model.wording import format_duration
from tb_plugin.backend.replay.effects import Change
from tb_plugin.backend.replay.job_graph import job_graphs
from tb_plugin.backend.replay.path_totals import kind_totals_ns
from tb_plugin.backend.replay.predict import Prediction
from tb_plugin.backend.runs.options import PHASE_OPTION
from tb_plugin.backend.runs.run import RunTrace

MAX_TRACES = 64  # of one run, since each replay opens the index of every trace in it
_MIN_HOST_SHARE = 0.1
_MIN_GROWTH = 0.05  # of the step
_NOTABLE_OVERRUN = 1.25

_NO_GAINS_IN_PHASE = info(
    "no_gains", "There are no gains for one phase, since a replay needs the steps between too."
)


class Gain(NamedTuple):
    """For one step, in ns. `least_ns` and `most_ns` are what the trace allows."""

    gain_ns: float
    least_ns: float
    most_ns: float
    step_ns: float

    @property
    def share(self) -> float:
        return self.gain_ns / self.step_ns


class JobReplay:
    """Replays at most `max_traces` of a job's traces, among them those in `needed`."""

    def __init__(self, stats: RunStats, needed: Collection[AnyPath], max_traces: int) -> None:
        self.notes: list[Note] = []
        self._gains: dict[tuple[tuple[Change, ...], bool], Gain | None] = {}
        self._paths_ns: dict[tuple[Change, ...], Counter[str]] = {}
        judged = list({d.scope.trace.path: d.scope.trace for d in stats.judged}.values())
        traces = _sample(judged, needed, max_traces)
        self.traces, self._is_sample = len(traces), len(traces) < len(judged)
        self._is_host_busy = any(
            _share_for_host(device) >= _MIN_HOST_SHARE for device in stats.judged
        )
        graphs = []
        if stats.run.option(PHASE_OPTION) is not None:
            self.notes.append(_NO_GAINS_IN_PHASE)
        elif traces:
            graphs = job_graphs(replace(stats.run, traces=traces))
        self._graph = graphs[0] if len(graphs) == 1 else None
        if self._graph:
            self.notes += [note for note in self._graph.notes if note.code != "inferred_waits"]
        if self._graph and not self._graph.has_steps and stats.scopes[0].is_whole:
            self.notes += _note_whole_trace(stats)
        if self._graph and self._is_sample:
            text = (
                f"The gains come from a replay of {len(traces):,} of the {len(judged):,} traces, "
                "to bound the time that it takes. The what-if view replays them all."
            )
            self.notes.insert(0, warning("sampled_ranks", text))

    @property
    def has_steps(self) -> bool:
        return self._graph is not None and self._graph.has_steps

    @property
    def has_every_rank(self) -> bool:
        return not any(note.code in ("untraced_ranks", "sampled_ranks") for note in self.notes)

    @property
    def explains_the_step(self) -> bool:
        """Otherwise a small gain may only show what the trace lacks.

        A host that seems to limit the step, while its GPU hardly waits for it, is itself waiting in
        a call that is not recorded.
        """
        if not self._graph or any(note.code == "unexplained_path" for note in self.notes):
            return False
        if self._is_host_busy:
            return True
        return [kind for kind, _ in self._path_ns.most_common(1)] != ["host"]

    def limit_after(self, fix: Fix | None) -> tuple[str, float] | None:
        """The kind of time that limits the step after a fix or with none, and its share of it.

        That is the kind that the fix brings onto the critical path, or else the path's largest.
        """
        after_ns = self._path_after_ns(tuple(fix.changes)) if fix else self._path_ns
        if not (step_ns := after_ns.total()):
            return None
        grown = [
            kind
            for kind, ns in (after_ns - self._path_ns).most_common()
            if ns >= _MIN_GROWTH * step_ns
        ]
        kind = grown[0] if grown else after_ns.most_common(1)[0][0]
        return kind, after_ns[kind] / step_ns

    @property
    def _path_ns(self) -> Counter[str]:
        return self._path_after_ns(())

    def _path_after_ns(self, changes: tuple[Change, ...]) -> Counter[str]:
        assert self._graph
        if changes not in self._paths_ns:
            totals_ns = kind_totals_ns(Prediction(self._graph, changes))
            self._paths_ns[changes] = Counter({kind: round(ns) for kind, ns in totals_ns.items()})
        return self._paths_ns[changes]

    def gain_of(self, fixes: Sequence[Fix], *, has_range: bool = True) -> Gain | None:
        """Of all the fixes at once. None where that is unknown.

        Without `has_range`, which costs two more passes, both bounds are the gain itself.
        """
        if self._graph is None or (self._is_sample and any(f.needs_every_rank for f in fixes)):
            return None
        every = self._replay(fixes, has_range)
        share = min(fix.share for fix in fixes)
        if every is None or share == 1:
            return every
        rest = self._replay([fix for fix in fixes if fix.share == 1], has_range)
        if rest is None:
            return None
        return Gain._make(low + share * (high - low) for low, high in zip(rest, every, strict=True))

    def _replay(self, fixes: Sequence[Fix], has_range: bool) -> Gain | None:
        changes = tuple(change for fix in fixes for change in fix.changes)
        if (key := (changes, has_range)) not in self._gains:
            self._gains[key] = self._gain_after(*key)
        if not (gain := self._gains[key]):
            return None
        saved_ns = sum(fix.saved_ns or 0 for fix in fixes)
        return Gain._make([*(gain_ns + saved_ns for gain_ns in gain[:-1]), gain.step_ns])

    def _gain_after(self, changes: Sequence[Change], has_range: bool) -> Gain | None:
        assert self._graph
        prediction = Prediction(self._graph, changes)
        step_ns = prediction.measured_ns
        if not step_ns or (changes and len(prediction.idle_changes) == len(changes)):
            return None
        low_ns = high_ns = prediction.predicted_ns if changes else step_ns
        if changes and has_range:
            low_ns, high_ns = prediction.range_ns
        return Gain(prediction.gain_ns, step_ns - high_ns, step_ns - low_ns, step_ns)


def _note_whole_trace(stats: RunStats) -> list[Note]:
    """Says why a gain's share is well below the share of the same time at stake."""
    whole_ns = max(each.scope.end_ns - each.scope.start_ns for each in stats.judged)
    judged_ns = max(each.span_ns for each in stats.judged)
    if whole_ns <= _NOTABLE_OVERRUN * judged_ns:
        return []
    whole, judged = format_duration(whole_ns), format_duration(judged_ns)
    text = (
        f"There are no steps, so a gain is a share of the whole trace, {whole}. The time at stake "
        f"is a share of the {judged} that is judged."
    )
    return [info("gain_of_whole_trace", text)]


def _share_for_host(device: DeviceStats) -> float:
    """How much of the time the host is known to hold the step up."""
    parts = ("compute",) if device.gpu is None else ("host", "sync")
    return sum(map(device.share, (*parts, "data_loader")))


def _sample(traces: list[RunTrace], needed: Collection[AnyPath], count: int) -> list[RunTrace]:
    """The needed ones, and then runs of neighbours, which are likeliest to share a group."""
    if len(traces) <= count:
        return traces
    places = [at for at, trace in enumerate(traces) if trace.path in needed] or [0]
    by_distance = sorted(range(len(traces)), key=lambda at: min(abs(at - to) for to in places))
    return [traces[at] for at in sorted(by_distance[:count])]
