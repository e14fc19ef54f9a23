"""Searches and range totals run in the server, and only while they are wanted."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tb_plugin.backend.store import demand
from tb_plugin.backend.timeline import search, totals
from tests.builder import kernel
from tests.timeline.served import Served

KERNELS, PATIENCE_S = 400, 60
ASKED = {"query": "k", "start_ns": 0, "end_ns": 10_000 * KERNELS, "pixels": 10}


@pytest.fixture
def served(tmp_path):
    return Served(tmp_path, [[kernel(f"k{at}", 10 * at, 5) for at in range(KERNELS)]])


@pytest.fixture
def ends():
    """Of one connection: the server's, and the client's."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        yield ours, theirs


@pytest.mark.parametrize("route", ["search", "hits"])
def test_only_a_new_regular_expression_waits_for_a_turn(served, ends, route):
    asked = ASKED | {"trace": served.ids[0]}
    # With one pattern for both, the one that leaves might go on working for the one that stays.
    known, new, other = (asked | {"query": query, "regex": 1} for query in ("k1", "k2", "k3"))
    served.get(route, **known)
    with ThreadPoolExecutor(3) as threads:
        with ExitStack() as turns:
            for _ in range(demand.MAX_AT_ONCE):
                turns.enter_context(demand.taking_a_turn())
            stays = threads.submit(served.fetch, route, **new)
            leaves = threads.submit(served.fetch, route, connection=ends[0], **other)
            for quick, parameters in ((route, known), (route, asked), ("range", asked)):
                reply = threads.submit(served.fetch, quick, **parameters).result(PATIENCE_S)
                assert reply.status_code == 200
            ends[1].close()
            assert (leaves.result(PATIENCE_S).status_code, stays.done()) == (499, False)
        assert stays.result(PATIENCE_S).status_code == 200


def test_a_range_stops_half_way_and_the_next_is_whole(served, ends, monkeypatch):
    monkeypatch.setattr(demand, "_POLL_S", 0)
    monkeypatch.setattr(totals, "EVENTS_PER_BLOCK", 10)
    add_up, summed = totals._add_up, []

    def leave_and_add_up(*arguments):
        summed.append(ends[1].close())
        return add_up(*arguments)

    monkeypatch.setattr(totals, "_add_up", leave_and_add_up)
    assert served.fetch("range", None, ends[0], trace=served.ids[0], **ASKED).status_code == 499
    assert 0 < len(summed) < 20  # of 40 blocks
    assert served.get("range", **ASKED)["count"] == KERNELS


def test_a_regular_expression_stops_at_the_next_name(served, ends, monkeypatch):
    monkeypatch.setattr(demand, "_POLL_S", 0)
    tried = []
    with monkeypatch.context() as patch:
        patch.setattr(search, "_matcher", lambda _: lambda _: bool(tried.append(ends[1].close())))
        reply = served.fetch("search", None, ends[0], trace=served.ids[0], query="k", regex=1)
    assert (reply.status_code, len(tried)) == (499, 1)
    assert served.get("search", query="k", regex=1)["count"] == KERNELS
