"""Gives a job's findings their gains, and sets aside those that gain nothing."""

from functools import partial

from tb_plugin.backend.findings.fix import Fix
from tb_plugin.backend.findings.gains import Gain, JobReplay
from tb_plugin.backend.findings.rule import Finding
from tb_plugin.backend.model.notes import Note, info
from tb_plugin.backend.model.wording import format_duration, format_share
from tb_plugin.backend.store.aside import Aside

_MIN_GAIN = 0.01  # of the step
_NOTABLE_RANGE = 0.03  # of the step
_LARGE_LOSS = 0.2  # of the time
_FAR_LESS = 0.5
_FIXES_TOGETHER = 3
_SMALL_GAIN = "The gain is far less than the time lost."
_PATH_KINDS = {  # where that differs from the kind's name
    "copy": "copying",
    "host": "host code",
    "data_loading": "data loading",
    "launch": "launch latency",
    "gap": "the time between kernels",
    "sync": "returning from waits",
    "unexplained": "time that the trace does not explain",
    "late_start": "a rank's late start",
}
_NO_GAIN = "Yet in a replay, the change assumed here saves almost nothing by itself."
_NOT_THE_NETWORK = "The ranks wait for each other, or for their hosts, and not for the network."
_UNKNOWN_GAIN = info(
    "gain_unknown",
    "Some gains are left empty, since the trace does not show what the step waits for at its end.",
)


def by_gain(finding: Finding) -> tuple[bool, bool, float]:
    """A sort key. Those with no known gain follow the rest, by the time at stake."""
    gain = finding.gain
    size = gain.gain_ns if gain else finding.loss.at_stake_ns
    return not finding.rule.is_fatal, gain is None, -size


def rank_by_gain(findings: list[Finding], replay: JobReplay) -> tuple[list[Finding], list[Note]]:
    """Those that are worth mending, and notes on them together and on the others."""
    with Aside() as aside:
        replays = [aside.start(partial(_with_gain, each, replay)) for each in findings]
    findings = sorted((each.result() for each in replays), key=by_gain)
    useful = [each for each in findings if each.gain and not _is_negligible(each)]
    top = [
        (each.explanation.title, fix)
        for each in useful
        if (fix := each.explanation.fix) and fix.changes
    ][:_FIXES_TOGETHER]
    fixes = [fix for _, fix in top]
    is_needed = len(top) > 1 or (top and len(useful) < len(findings))
    together = replay.gain_of(fixes, has_range=False) if is_needed else None
    kept, notes = [], []
    if together and len(top) > 1:
        notes.append(_note_together([title for title, _ in top], together, replay))
    for finding in findings:
        if not _is_negligible(finding):
            kept.append(finding)
        elif not replay.explains_the_step:
            kept.append(finding._replace(gain=None))
            notes.append(_UNKNOWN_GAIN)
        elif useful and not _must_be_listed(finding, replay):
            later = _later_gain(finding, fixes, together, replay)
            notes.append(_note_no_gain(finding, [*_limit(None, replay), *later]))
        else:
            later = _later_gain(finding, fixes, together, replay)
            evidence = [*finding.explanation.evidence, _NO_GAIN, *_limit(None, replay), *later]
            explanation = finding.explanation._replace(evidence=evidence)
            kept.append(finding._replace(explanation=explanation))
    return kept, list(dict.fromkeys(notes))


def _must_be_listed(finding: Finding, replay: JobReplay) -> bool:
    """A large loss stands out in the charts, so it keeps its evidence and its link.

    And a rank without a trace may be the one that the network holds up.
    """
    if finding.rule.is_always_listed or finding.loss.share >= _LARGE_LOSS:
        return True
    return finding.rule.kind == "exposed_communication" and not replay.has_every_rank


def _later_gain(
    finding: Finding, first: list[Fix], before: Gain | None, replay: JobReplay
) -> list[str]:
    """A sentence on what it would gain once the first fixes are made, if that is notable."""
    fix = finding.explanation.fix
    if not (before and fix and (after := replay.gain_of([*first, fix], has_range=False))):
        return []
    if (gain_ns := after.gain_ns - before.gain_ns) < _MIN_GAIN * after.step_ns:
        return []
    return [f"Once the first findings are mended, it would save {format_duration(gain_ns)} more."]


def _limit(fix: Fix | None, replay: JobReplay) -> list[str]:
    """A sentence on what limits the step after a fix, or as it is."""
    if not (limit := replay.limit_after(fix)):
        return []
    kind, share = limit
    when = "After the fix" if fix else "As recorded"
    what = _PATH_KINDS.get(kind, kind)
    return [f"{when}, {what} is {format_share(share, 1)} of the critical path."]


def _is_negligible(finding: Finding) -> bool:
    return bool(finding.gain and finding.gain.most_ns < _MIN_GAIN * _judged_step_ns(finding))


def _judged_step_ns(finding: Finding) -> float:
    """Without steps, a replay also counts the trace's start and end, which are not judged."""
    assert finding.gain
    return min(finding.loss.span_ns, finding.gain.step_ns)


def _with_gain(finding: Finding, replay: JobReplay) -> Finding:
    fix = finding.explanation.fix
    if not fix or not (gain := replay.gain_of([fix])):
        return finding
    finding, sentences = finding._replace(gain=gain), [fix.assumption]
    if gain.most_ns - gain.least_ns >= _NOTABLE_RANGE * gain.step_ns:
        least = format_duration(gain.least_ns) if gain.least_ns > 0 else "nothing"
        most = format_duration(max(0, gain.most_ns))
        sentences.append(f"The trace allows a gain from {least} to {most}.")
    lost_ns = finding.loss.share * _judged_step_ns(finding)
    is_small = gain.gain_ns < _FAR_LESS * fix.share * lost_ns
    if fix.changes and is_small and not _is_negligible(finding):
        sentences += [_SMALL_GAIN, *_limit(fix, replay)]
    if finding.explanation.is_one_off:
        sentences.append("Later steps gain the one-off part without any change.")
    explanation = finding.explanation._replace(fix=fix._replace(assumption=" ".join(sentences)))
    return finding._replace(explanation=explanation)


def _note_no_gain(finding: Finding, reasons: list[str]) -> Note:
    if finding.rule.kind == "exposed_communication":
        reasons = [_NOT_THE_NETWORK, *reasons]
    text = (
        f"{finding.explanation.title}, but mending that alone would save under "
        f"{format_share(_MIN_GAIN, 1)} of the time."
    )
    return info("no_gain", " ".join([text, *reasons]))


def _note_together(titles: list[str], gain: Gain, replay: JobReplay) -> Note:
    """Gains do not add up: two fixes can save the same time, or one can uncover the other."""
    before, after = map(format_duration, (gain.step_ns, gain.step_ns - gain.gain_ns))
    *others, last = (f'"{title}"' for title in titles)
    return info(
        "gain_together",
        f"With {', '.join(others)} and {last} mended together, "
        f"{'a step' if replay.has_steps else 'this'} would take {after} instead of {before}, "
        f"{format_share(gain.gain_ns, gain.step_ns)} less.",
    )
