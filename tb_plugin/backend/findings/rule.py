"""What each finding's module defines: a `Rule`, which detects a loss and then explains it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from tb_plugin.backend.findings.fix import Fix
from tb_plugin.backend.findings.gains import Gain
from tb_plugin.backend.findings.stats import DeviceStats, Location, RunStats
from tb_plugin.backend.model.wording import format_share

_Cause = TypeVar("_Cause")

# A finding needs this share of the time. Some loss to launches and syncs is in every trace.
MIN_SHARE, MIN_SHARE_IF_ROUTINE = 0.05, 0.1


@dataclass(frozen=True)
class Loss(Generic[_Cause]):
    """The time that one rank loses, out of the time judged. Only its rule reads `cause`."""

    at_stake_ns: float
    span_ns: float
    cause: _Cause

    @property
    def share(self) -> float:
        return self.at_stake_ns / self.span_ns if self.span_ns else 1

    def format_share(self) -> str:
        return f"{format_share(self.at_stake_ns, self.span_ns)} of the time"


class Explanation(NamedTuple):
    title: str
    evidence: list[str]
    advice: str
    place: Location
    fix: Fix | None = None  # None where no replay can say what it gains
    is_one_off: bool = False  # so later steps do not have it


@dataclass(frozen=True)
class Rule(Generic[_Cause]):
    """`detect` reads summaries where it can. `explain` opens the events of the worst case only."""

    kind: str
    detect: Callable[[RunStats], Iterable[Loss[_Cause]]]
    explain: Callable[[Loss[_Cause], RunStats], Explanation]
    is_fatal: bool = False  # so it is listed first
    reads_kernels: bool = False  # `RunStats.kernels`, which takes long in a large trace
    is_always_listed: bool = False  # even with no gain, since another fix might have one
    part: str | None = None  # the key of `lost_ns` that it is about, if its cause is a DeviceStats


class Finding(NamedTuple):
    rule: Rule[Any]
    loss: Loss[Any]
    explanation: Explanation
    gain: Gain | None = None


def rule_for_part(
    kind: str, part: str, min_share: float, explain_device: Callable[[DeviceStats], Explanation]
) -> Rule[DeviceStats]:
    """A rule on one key of `lost_ns`. The worst device counts, since one slow rank slows all."""

    def affected(run: RunStats) -> list[DeviceStats]:
        """Also those under the threshold that lose half as much as the worst."""
        least = min(min_share, max(device.share(part) for device in run.judged) / 2)
        return [device for device in run.judged if device.share(part) >= least]

    def detect(run: RunStats) -> Iterator[Loss[DeviceStats]]:
        worst = max(run.judged, key=lambda device: device.share(part), default=None)
        if worst and worst.share(part) >= min_share:
            yield Loss(worst.lost_ns[part], worst.span_ns, worst)

    def explain(loss: Loss[DeviceStats], run: RunStats) -> Explanation:
        explanation = explain_device(loss.cause)
        if len(run.judged) > 1:
            explanation.evidence.append(_format_where(loss.cause, len(affected(run)), run.judged))
        return explanation

    return Rule(kind, detect, explain, part=part)


def _format_where(worst: DeviceStats, affected: int, among: list[DeviceStats]) -> str:
    if affected == 1:
        return f"This is on {worst.label} alone."
    having = "all" if affected == len(among) else f"{affected:,} of the {len(among):,}"
    noun = "traces" if len({each.scope.trace.path for each in among}) == len(among) else "GPUs"
    return f"These figures are of {worst.label}, the worst; {having} {noun} have it."
