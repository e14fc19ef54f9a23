"""The plugin's routes without a server round them."""

import random
from types import SimpleNamespace

from werkzeug.test import Client

import tb_plugin
from tb_plugin.frontend.plugin import ProfilerPlugin
from tests.builder import annotation, complete, kernel, operator, write_trace
from tests.server import wait_for


class Served:
    def __init__(self, folder, traces=(), metadata=None):
        for rank, events in enumerate(traces):
            write_trace(folder / f"rank{rank}.json", events, rank, **metadata or {})
        tb_plugin.report("summary", folder)  # so that no subprocess has to index them
        context = SimpleNamespace(logdir=str(folder), flags=None)
        self._routes = ProfilerPlugin(context).get_plugin_apps()
        wait_for(lambda: not self.fetch("runs").json["scanning"])
        self.ids = [t["id"] for run in self.fetch("runs").json["runs"] for t in run["traces"]]

    def fetch(self, route, headers=None, connection=None, **parameters):
        client, environ = Client(self._routes[f"/{route}"]), {"werkzeug.socket": connection}
        return client.get(query_string=parameters, headers=headers, environ_base=environ)

    def get(self, route, **parameters):
        """About the first trace, unless `trace` says."""
        reply = self.fetch(route, **{"trace": self.ids[0], **parameters})
        assert reply.status_code == 200, reply.text
        return reply.json

    def event(self, name, **parameters):
        """The first whose name holds the text."""
        return self.get(
            "event", id=self.get("search", query=name, **parameters)["hit"]["id"], **parameters
        )

    def track(self, name):
        [track] = [track["id"] for track in self.get("tracks")["tracks"] if track["name"] == name]
        return track


def frame(name, ts, dur, **place):
    return complete("python_function", name, ts, dur, **place)


def flow(category, number, source, target):
    ends = ({"ph": "s"}, source), ({"ph": "f", "bp": "e"}, target)
    return [
        {
            **phase,
            "cat": category,
            "id": number,
            **{key: event[key] for key in ("pid", "tid", "ts")},
        }
        for phase, event in ends
    ]


def random_events(seed):
    """Nested calls on two threads, which list their `children`, and kernels that overlap."""
    rng, events = random.Random(seed), []

    def nest(start, end, place, depth):
        cuts = sorted(rng.randint(start, end) for _ in range(2 * rng.randint(0, 3)))
        made = []
        for ts, until in zip(cuts[::2], cuts[1::2], strict=True):
            if ts < until and until - ts < end - start:
                event = rng.choice((operator, annotation))(rng.choice("abc"), ts, until - ts, place)
                events.append(event)
                event["children"] = (
                    nest(ts + 1, until - 1, place, depth - 1) if depth and until - ts > 2 else []
                )
                made.append(event)
        return made

    events.append(kernel("first", 0, 1))
    for tid in (1, 2):
        nest(1, 1000, {"pid": 100, "tid": tid}, 4)
    events += [
        kernel(rng.choice("ak"), rng.randint(0, 100) * 10, rng.randint(0, 60)) for _ in range(25)
    ]
    return events
