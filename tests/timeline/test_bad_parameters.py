import pytest

from tests.timeline.training import training_step

WINDOW = {"start_ns": 0, "end_ns": 1_000_000}
GOOD = {
    "minimap": {**WINDOW, "pixels": 10},
    "event": {"id": 0},
    "search": {"query": "a", "regex": 1, "direction": "next", "tracks": 0, "time_ns": 0},
    "hits": {**WINDOW, "query": "a", "regex": 1, "pixels": 10, "by": "lane", "tracks": 0},
    "range": {**WINDOW, "tracks": 0, "sort": "count", "limit": 1},
    "export": {**WINDOW, "tracks": 0},
    "alignment": {"traces": ""},
    "collective": {"id": 0, "traces": ""},
}
TIMES = ["", "1.5", "x", 2**62, -(10**19)]
BAD = {
    "trace": [""],
    "start_ns": TIMES,
    "end_ns": [*TIMES, 0],
    "time_ns": TIMES,
    "pixels": [0, -1, 16_385, "x"],
    "id": [-1, 1000, 10**19, "x"],
    "query": ["", "(", "(?=a)", "a{1000}" * 20, "(a{1000}){1000}", "a" * 10_001],
    "regex": ["yes"],
    "direction": ["up"],
    "tracks": ["x", "0,", "-1", "99", "0:1"],
    "by": ["pixel"],
    "sort": ["name"],
    "limit": [-1, 10_001],
    "traces": ["nonesuch"],
}


@pytest.mark.parametrize("route", GOOD)
def test_a_bad_parameter_gets_a_400_that_names_it(serve, route):
    served = serve(training_step())
    good = {"trace": served.ids[0], **GOOD[route]}
    assert served.fetch(route, **good).status_code == 200
    for name in good:
        for value in BAD[name]:
            reply = served.fetch(route, **{**good, name: value})
            assert (reply.status_code, reply.json["error"].split()[0]) == (400, name), value


@pytest.mark.parametrize("route", ["minimap", "hits", "range", "export"])
def test_the_widest_window_is_answered(serve, route):
    widest = {"start_ns": 1 - 2**62, "end_ns": 2**62 - 1}
    assert serve(training_step()).get(route, **{**GOOD[route], **widest})
