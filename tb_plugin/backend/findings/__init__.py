"""What to mend in a run, and what that gains. A finding is a module with a `RULE`, listed here."""

from collections.abc import Iterator
from concurrent.futures import Future
from importlib import import_module
from typing import Any

from tb_plugin.backend.findings.causes import fold_symptoms
from tb_plugin.backend.findings.gains import MAX_TRACES, JobReplay
from tb_plugin.backend.findings.overhead import note_overhead
from tb_plugin.backend.findings.ranking import by_gain, rank_by_gain
from tb_plugin.backend.findings.rule import MIN_SHARE_IF_ROUTINE, Finding, Loss, Rule
from tb_plugin.backend.findings.stats import RunStats
from tb_plugin.backend.model.notes import Note, info, warning
from tb_plugin.backend.model.wording import format_count, format_duration, format_share
from tb_plugin.backend.runs.job import Job, job_name
from tb_plugin.backend.runs.job_scopes import cut_paths, scopes_by_job
from tb_plugin.backend.runs.run import Run
from tb_plugin.backend.runs.scope import Scope
from tb_plugin.backend.runs.trace_notes import Remarks
from tb_plugin.backend.store.aside import Aside

_MODULES = (  # of equal losses, the earlier comes first
    "data_loader",
    "host_stall",
    "launch_bound",
    "kernel_gaps",
    "blocking_sync",
    "exposed_copies",
    "pipeline_imbalance",
    "pipeline_bubble",
    "straggler",
    "exposed_communication",
    "outlier_step",
    "fusable_kernels",
    "no_tensor_cores",
    "unaligned_gemms",
    "unfused_attention",
    "unfused_optimizer",
    "under_roof",
    "out_of_memory",
)
RULES: list[Rule[Any]] = [import_module(f"{__name__}.{name}").RULE for name in _MODULES]

_UNJUDGED_ENDS = info(
    "ends_not_judged",
    "The time before the first step or work, and after the last, is not judged: it cannot be "
    "told from starting and stopping.",
)
_CUT_NOT_JUDGED = warning(
    "cut_not_judged",
    "A file that is cut short may lack whole tracks, so its time is not judged.",
)
_NO_VERDICT = warning(
    "no_verdict",
    "There is no verdict: a part of the job is not recorded here, and a cause may lie in it.",
)


def find_all(run: Run, *, is_quick: bool = False) -> tuple[list[Finding], list[Note]]:
    """The findings, the largest gain first, and notes on them and on what could not be judged.

    Each job is judged alone. `is_quick` leaves out gains, findings on kernels and the verdict.
    """
    found, notes = list[Finding](), list[Note]()
    remarks, jobs = Remarks(run), scopes_by_job(run)
    traces_left, skipped_jobs = 0 if is_quick else MAX_TRACES, 0
    for job, scopes in jobs:
        stats = RunStats(run, job, scopes, is_quick=traces_left <= 0)
        own, about, early = _judge(stats, traces_left)
        if not own and len(jobs) == 1 and not is_quick:
            about.append(_why_none(stats, is_complete=_is_complete(run, job)))
        if stats.is_quick:
            skipped_jobs += 1
        elif not any(finding.explanation.fix for finding in own):
            traces_left -= 1  # for its kernels
        else:
            needed = {each.explanation.place.trace.path for each in own}
            replay = early.result() if early else JobReplay(stats, needed, traces_left)
            own, said = rank_by_gain(own, replay)
            about, traces_left = said + about + replay.notes, traces_left - replay.traces
        if len(jobs) > 1:
            about = [note.about(job.traces[0].file) for note in about]
            for finding in own:
                finding.explanation.evidence.append(f"This is in {job_name(job)}.")
        found, notes = found + own, notes + about
        for note, scope in _unjudged(stats, job):
            remarks.add(note, scope.trace)
    if skipped_jobs and not is_quick:
        text = (
            f"At most {MAX_TRACES} traces are opened, so {format_count(skipped_jobs, 'job')} had "
            "neither kernels judged nor gains replayed. Ask for the findings of one job."
        )
        notes.insert(0, warning("jobs_not_replayed", text))
    if len(jobs) > 1:
        text = f"These are {len(jobs):,} unrelated jobs, and each is judged alone."
        notes.insert(0, warning("mixed_runs", text))
    return sorted(found, key=by_gain), [*notes, *remarks.notes()]


def _judge(
    stats: RunStats, max_traces: int
) -> tuple[list[Finding], list[Note], "Future[JobReplay] | None"]:
    """One job's findings without their gains, notes on them, and its replay if that was begun.

    In a large trace, judging kernels, replaying and explaining the other findings each take long,
    so they run side by side. Only a replay of a sample of ranks needs the findings first.
    """

    def detect(*, reads_kernels: bool) -> list[tuple[Rule[Any], Loss[Any]]]:
        rules = (rule for rule in RULES if rule.reads_kernels == reads_kernels)
        return [(rule, loss) for rule in rules for loss in rule.detect(stats)]

    def explain(losses: list[tuple[Rule[Any], Loss[Any]]]) -> list[Finding]:
        return [Finding(rule, loss, rule.explain(loss, stats)) for rule, loss in losses]

    with Aside() as aside:
        on_kernels = aside.start(lambda: explain(detect(reads_kernels=True)))
        losses, replay = detect(reads_kernels=False), None
        if len(stats.scopes) <= max_traces and not all(rule.is_fatal for rule, _ in losses):
            replay = aside.start(lambda: JobReplay(stats, (), max_traces))
        found = fold_symptoms(explain(losses), stats)
        notes = list(note_overhead(found))
        if replay and not on_kernels.done() and any(each.explanation.fix for each in found):
            rank_by_gain(found, replay.result())  # the replay remembers each answer
    found = sorted(found + on_kernels.result(), key=lambda each: RULES.index(each.rule))
    return found, notes, replay


def _unjudged(stats: RunStats, job: Job) -> Iterator[tuple[Note, Scope]]:
    cut = cut_paths(job)
    yield from ((_CUT_NOT_JUDGED, scope) for scope in stats.scopes if scope.trace.path in cut)
    for each in stats.judged:
        scope = each.scope
        is_short = each.span_ns < (1 - MIN_SHARE_IF_ROUTINE) * (scope.end_ns - scope.start_ns)
        if scope.is_whole and is_short and scope.trace.extent.gpu_records_end_ns is None:
            yield _UNJUDGED_ENDS, scope


def _is_complete(run: Run, job: Job) -> bool:
    """The ranks that a user leaves out, by choosing one rank or file, are not missing."""
    if run.is_selection or [trace.path for trace in job.traces] == [run.path]:
        return not any(gap.trace for gap in job.gaps)
    return job.is_complete


def _why_none(run: RunStats, *, is_complete: bool) -> Note:
    if not is_complete:
        return _NO_VERDICT
    if not (devices := run.judged):
        text = "There is nothing to judge: no step, GPU work or aten:: operator is recorded here."
        return info("nothing_to_judge", text)
    span_ns = sum(device.span_ns for device in devices)
    compute_ns, other_ns = (sum(d.lost_ns[name] for d in devices) for name in ("compute", "other"))
    if other_ns >= 2 * MIN_SHARE_IF_ROUTINE * span_ns:
        return info(
            "unexplained_time",
            "No findings, but the trace does not explain "
            f"{format_duration(other_ns / len(devices))} ({format_share(other_ns, span_ns)} of the "
            "time) in which nothing is computed.",
        )
    return info(
        "no_findings",
        f"No findings: {format_share(compute_ns, span_ns)} of the time is compute, and no one "
        "cause takes much of the rest.",
    )
