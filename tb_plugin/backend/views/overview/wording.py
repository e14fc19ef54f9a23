"""Turns of phrase of the first screen."""

from tb_plugin.backend.views.common import say_list
from tb_plugin.backend.views.run import Run


def say_share(part: float, whole: float) -> str:
    return f"{100 * part / max(whole, 1):.3g}%"


class Remarks:
    """Notes that hold for some of a run's traces. Each is said once, with those that it is of."""

    def __init__(self, run: Run) -> None:
        self._traces = len(run.traces)
        self._labels: dict[str, list[str]] = {}

    def add(self, note: str, label: str) -> None:
        self._labels.setdefault(note, []).append(label)

    def notes(self) -> list[str]:
        return [
            note if len(labels) == self._traces else f"{note} (In {say_list(labels)}.)"
            for note, labels in self._labels.items()
        ]
