import json

import pytest

from tests.builder import operator, write_trace
from tests.communication.jobs import collective, step, write_rank

EPOCH_US = 1_700_000_000_000_000
DAY_US = 86_400_000_000


def job(begin, ahead=0, waits=(100,) * 6, jitter=(0,) * 6, group="0", first_end=2000):
    """A rank that begins at `begin`, and whose clock is `ahead`. Collectives end every 1,000 us."""
    ends = (first_end + 1000 * number + off for number, off in enumerate(jitter))
    calls = [
        collective(EPOCH_US + ahead + end, wait, group=group, Seq=number)
        for number, (end, wait) in enumerate(zip(ends, waits, strict=True))
    ]
    return [step(1, EPOCH_US + ahead + begin, 20_000), *calls]


def aligned(served):
    reply = served.get("alignment", traces=",".join(served.ids))
    return [(each["method"], each["offset_ns"] / 1000) for each in reply["traces"]]


def test_clocks_that_agree_are_kept_and_others_give_way_to_the_collectives(serve, tmp_path):
    write_rank(tmp_path, 0, *job(begin=0))
    write_rank(tmp_path, 1, *job(begin=300, ahead=7000, jitter=(0, 2, 0, 500, -1, 0)))
    reply = (served := serve()).get("alignment", traces=served.ids[1])["traces"][1]
    assert (reply["method"], reply["offset_ns"]) == ("collectives", 300_000)
    assert reply["clock_error_ns"] == 7_000_000
    assert reply["explanation"] == "By the ends of 6 collectives: its clock is 7 ms ahead."


@pytest.mark.parametrize("jitter", [(3, 4, 2, 3, 5, 3), (300, -200, 90, 400, -350, 120)])
def test_a_gap_that_could_be_chance_moves_nothing(serve, tmp_path, jitter):
    write_rank(tmp_path, 0, *job(begin=0))
    write_rank(tmp_path, 1, *job(begin=-250, jitter=jitter))
    assert aligned(serve()) == [("reference", 0), ("clock", -250)]


@pytest.mark.parametrize(("gap", "method"), [(80, "clock"), (200, "collectives")])
def test_a_broadcast_may_end_apart_by_up_to_its_transfer(serve, tmp_path, gap, method):
    for rank in (0, 1):
        calls = [
            collective(1000 * n + gap * rank, 100, kind="broadcast", Seq=n) for n in range(1, 9)
        ]
        write_rank(tmp_path, rank, step(1, 0, 20_000), *calls)
    assert aligned(serve())[1][0] == method


def test_ranks_that_share_no_group_are_tied_through_a_third(serve, tmp_path):
    second = {"group": "1", "first_end": 9000}
    write_rank(tmp_path, 0, *job(begin=0))
    write_rank(tmp_path, 1, *job(10, ahead=900), *job(10, ahead=900, **second)[1:])
    write_rank(tmp_path, 2, *job(20, ahead=-90 * DAY_US, **second))
    assert aligned(serve()) == [("reference", 0), ("collectives", 10), ("collectives", 20)]


def test_without_collectives_the_time_bases_decide_unless_they_are_far_apart(serve, tmp_path):
    for rank, (base_us, ts) in enumerate([(EPOCH_US, 50), (EPOCH_US - 1000, 1200), (0, 5)]):
        events = [operator("aten::mm", ts, 10)]
        write_trace(tmp_path / f"{rank}.json", events, rank, baseTimeNanoseconds=1000 * base_us)
    assert aligned(serve()) == [("reference", 0), ("clock", 150), ("start", 0)]


def test_a_trace_of_another_run_is_placed_by_its_origin(serve, tmp_path):
    write_trace(tmp_path / "a/t.json", [operator("aten::mm", EPOCH_US, 10)])
    anchor = {"start_time_since_epoch_in_micros": EPOCH_US - 400}
    horovod = [
        {"name": "process_name", "ph": "M", "pid": 0, "args": anchor},
        {"name": "process_name", "ph": "M", "pid": 1, "args": {"name": "allreduce.w"}},
        {"ph": "B", "name": "NEGOTIATE_ALLREDUCE", "ts": 470, "pid": 1},
        {"ph": "E", "ts": 480, "pid": 1},
    ]
    (tmp_path / "b").mkdir()
    (tmp_path / "b/timeline.json").write_text(json.dumps(horovod))
    assert aligned(serve()) == [("reference", 0), ("clock", 70)]


def test_a_collective_is_found_on_every_rank_with_the_last_to_arrive(serve, tmp_path):
    for rank, wait in enumerate((500, 40, 300)):
        calls = collective(1000, wait, ranks=3, Seq=1)
        write_rank(tmp_path, rank, step(1, 0, 2000), calls, operator("aten::mm", 0, 5))
    served = serve()
    event = served.event("nccl")
    reply = served.get("collective", id=event["id"], traces=served.ids[2])
    assert event["is_collective"]
    assert (reply["last"]["label"], reply["inferred"]) == ("rank 1", False)
    assert [
        (each["label"], each["wait_ns"], each["event"] and each["event"]["start_ns"])
        for each in reply["arrivals"]
    ] == [("rank 0", 460_000, 500_000), ("rank 1", 0, None), ("rank 2", 260_000, 700_000)]
    other = served.event("aten::mm")
    assert not other["is_collective"]
    assert served.get("collective", id=other["id"])["arrivals"] == []
