"""A trace of any format as the timeline shows it. Times are microseconds."""

from tb_plugin.backend.store.cache import Cache
from tb_plugin.backend.timeline.event import describe_event
from tb_plugin.backend.timeline.tracks import describe_tracks


class Opened:
    def __init__(self, path):
        self.trace = Cache().open(path)
        self.facts = self.trace.facts
        self.warnings = " ".join(self.facts.warnings)

    @property
    def tracks(self):
        return [(track["process_name"], track["name"]) for track in describe_tracks(self.trace)]

    def named(self, name):
        """The details of the events with that name, in time order."""
        events = self.trace.events
        rows = [row for row, text in enumerate(self.trace.strings(events.name)) if text == name]
        rows.sort(key=lambda row: events.start_ns[row])
        return [describe_event(self.trace, row) for row in rows]

    def one(self, name):
        [event] = self.named(name)
        return event
