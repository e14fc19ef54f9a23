"""The part of a trace that a view is about: all of it, one step, or a range of time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tb_plugin.backend.analysis.columns import UNKNOWN
from tb_plugin.backend.analysis.steps import Steps, find_marked_steps
from tb_plugin.backend.analysis.time_scope import TimeScope, choose_steps
from tb_plugin.backend.model.errors import OptionError
from tb_plugin.backend.model.serving import SERVING_PHASES
from tb_plugin.backend.model.wording import format_list
from tb_plugin.backend.runs.options import (
    END_OPTION,
    MARKER_OPTION,
    PHASE_OPTION,
    START_OPTION,
    STEP_OPTION,
)
from tb_plugin.backend.runs.run import Run, RunTrace
from tb_plugin.backend.store.exported import exported_window_ns


@dataclass(frozen=True)
class Scope(TimeScope):
    """The part of one of a run's traces that a view is about."""

    trace: RunTrace


def scopes_of(run: Run, *, of_serving_steps: bool = False) -> list[Scope]:
    """The scope that the run's options choose in each trace, in the order of ranks.

    A trace without the chosen step or phase is left out. Raises OptionError if no trace has it.
    """
    step, phase = run.option(STEP_OPTION), run.option(PHASE_OPTION)
    marker = run.option(MARKER_OPTION)
    _check_range(run)
    scopes, numbers, phases = [], set[int](), set[int]()
    for trace in run.by_rank():
        steps = _steps_of(trace, marker, of_serving_steps or phase is not None)
        numbers.update(steps.number[choose_steps(steps, None, phase)].tolist())
        phases.update(steps.phase.tolist())
        if step is None and phase is None:
            scopes.append(_range_scope(run, trace, steps))
        elif len((chosen := steps.only(choose_steps(steps, step, phase))).number):
            start_ns = int(np.minimum(chosen.start_ns, chosen.host_start_ns).min())
            end_ns = int(np.maximum(chosen.end_ns, chosen.host_end_ns).max())
            scopes.append(
                Scope(
                    trace, all_steps=steps, start_ns=start_ns, end_ns=end_ns, step=step, phase=phase
                )
            )
    if run.traces and marker and not phases:
        raise OptionError(
            f"step_marker must be part of an event's name, and no name contains {marker!r}"
        )
    if run.traces and not scopes:
        raise OptionError(_why_no_scope(phase, numbers - {UNKNOWN}, phases - {UNKNOWN}))
    return scopes


def _check_range(run: Run) -> None:
    start_us, end_us = run.option(START_OPTION), run.option(END_OPTION)
    if start_us is None and end_us is None:
        return
    for name in (STEP_OPTION.name, PHASE_OPTION.name):
        if run.options.get(name) is not None:
            raise OptionError(f"{name} cannot be given with start_us or end_us")
    if start_us is not None and end_us is not None and end_us <= start_us:
        raise OptionError("end_us must be greater than start_us")


def _range_scope(run: Run, trace: RunTrace, steps: Steps) -> Scope:
    start_us, end_us = run.option(START_OPTION), run.option(END_OPTION)
    start_ns = _recorded_from_ns(trace) if start_us is None else round(1000 * start_us)
    end_ns = trace.facts.duration_ns if end_us is None else round(1000 * end_us)
    end_ns = min(max(end_ns, 0), trace.facts.duration_ns)
    start_ns = min(max(start_ns, 0), end_ns)
    is_whole = start_us is None and end_us is None
    return Scope(trace, all_steps=steps, start_ns=start_ns, end_ns=end_ns, is_whole=is_whole)


def _recorded_from_ns(trace: RunTrace) -> int:
    """Before its window an export holds only launches, so its GPU would seem idle there."""
    window_ns = exported_window_ns(trace.open()) if trace.facts.content.is_export else None
    return window_ns[0] if window_ns else 0


def _steps_of(trace: RunTrace, marker: str | None, of_serving_steps: bool) -> Steps:
    if marker:
        return find_marked_steps(trace.open(), marker)
    summary = trace.summary()
    steps = summary.serving_steps if of_serving_steps else summary.steps
    # A copy, so that a run's scopes do not keep every summary open.
    return Steps(*[column.copy() for column in vars(steps).values()])


def _why_no_scope(phase: str | None, numbers: set[int], phases: set[int]) -> str:
    if numbers:
        return f"step must be one of {format_list(sorted(numbers))}"
    if phase is None:
        return "This trace has no steps. Clear the step filter."
    if phases:
        return f"phase must be one of {format_list(SERVING_PHASES[at] for at in sorted(phases))}"
    return "No step here is a prefill or decode step of vLLM or SGLang. Clear the phase filter."


def has_gpu_work(scopes: Sequence[Scope]) -> bool:
    return any(d.number is not None for scope in scopes for d in scope.trace.summary().devices)
