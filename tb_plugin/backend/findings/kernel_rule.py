"""What the findings on kernels share: each says how much time every kernel could save."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tb_plugin.backend.analysis.grouping import names_of
from tb_plugin.backend.findings.fix import Fix, literal_pattern, scale_fix
from tb_plugin.backend.findings.kernel_work import KernelWork, Saving, function_of
from tb_plugin.backend.findings.rule import MIN_SHARE, Explanation, Loss, Rule
from tb_plugin.backend.findings.stats import RunStats
from tb_plugin.backend.model.wording import format_duration, format_share, shorten
from tb_plugin.sampler.arrays import Floats, Ints

_MAX_FUNCTIONS, _MAX_SHAPE_CHARACTERS = 12, 100
_MIN_SHARE_SAVED = 0.01  # a function that saves less would only blur the factor


class Wording(NamedTuple):
    title: str
    subject: str  # a plural that starts a sentence
    advice: str
    assumption: str


def rule_for_kernels(
    kind: str, find_saving: Callable[[KernelWork], Saving], wording: Wording
) -> Rule[Saving]:
    """The time at stake is the GPU time that would be saved, on the GPU that computes the most."""

    def detect(run: RunStats) -> Iterator[Loss[Saving]]:
        if (work := run.kernels) and run.busiest:
            saving = work.saving(find_saving)
            if saving.saved_ns.sum() >= MIN_SHARE * run.busiest.span_ns:
                yield Loss(float(work.spread(saving).sum()), run.busiest.span_ns, saving)

    def explain(loss: Loss[Saving], run: RunStats) -> Explanation:
        work, device, (affected, saved_ns) = run.kernels, run.busiest, loss.cause
        assert work
        assert device
        time_ns = int(work.durations_ns(affected).sum())
        group = int(work.sum_by_key(affected, saved_ns).argmax())
        is_worst = work.group[affected] == group
        evidence = [
            f"{wording.subject} take {format_duration(time_ns)} "
            f"({format_share(time_ns, device.span_ns)} of the time), of which "
            f"{format_duration(loss.at_stake_ns)} could go.",
            _describe_operator(work, group, affected[is_worst]),
            *which_gpu(run),
        ]
        [row] = work.rows(affected[[np.argmax(np.where(is_worst, saved_ns, -1))]])
        start_ns, duration_ns = work.trace.events.start_ns[row], work.trace.events.duration_ns[row]
        place = device.place(start_ns, start_ns + duration_ns, row)
        fix = _scale_by_name(work, work.spread(loss.cause), wording.assumption)
        return Explanation(wording.title, evidence, wording.advice, place, fix)

    return Rule(kind, detect, explain, reads_kernels=True)


def which_gpu(run: RunStats) -> list[str]:
    if len(run.judged) < 2 or not run.busiest:
        return []
    return [f"Kernels are judged on {run.busiest.label} only, which computes the most."]


def _describe_operator(work: KernelWork, group: int, at: Ints) -> str:
    key, time_ns = work.keys[group], work.durations_ns(at).sum()
    what = shorten(key.name)
    if key.shapes and len(key.shapes) <= _MAX_SHAPE_CHARACTERS:
        what += f" on {key.shapes}"
    cost = format_duration(time_ns)
    if not np.isnan(roof_ns := work.figures(at).roof_ns.sum()):
        cost += f" at {format_share(roof_ns, time_ns)} of the roof"
    return f"The costliest is {what}, with {cost}."


def _scale_by_name(work: KernelWork, saved_ns: Floats, assumption: str) -> Fix | None:
    """One factor for all kernels of the same functions, so that it applies to every rank."""
    names = names_of(work.trace, work.rows())
    by_name_ns = np.bincount(names.code, saved_ns, len(names.values))
    by_function_ns = Counter[str]()
    for at in np.flatnonzero(by_name_ns):
        by_function_ns[function_of(names.values[at])] += by_name_ns[at]
    top, min_ns = by_function_ns.most_common(_MAX_FUNCTIONS), _MIN_SHARE_SAVED * saved_ns.sum()
    functions = [name for name, time_ns in top if name and time_ns >= min_ns]
    if not functions:
        return None
    # The pattern is searched for, so a name that holds another adds nothing to it.
    functions = [name for name in functions if sum(other in name for other in functions) == 1]
    pattern = "|".join(map(literal_pattern, functions))
    is_scaled = work.has_name(re.compile(pattern).search)
    factor = max(0, 1 - saved_ns[is_scaled].sum() / max(1, work.durations_ns(is_scaled).sum()))
    return scale_fix(f"kernel:{pattern}={factor:.3g}", assumption=assumption)
