import json
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tb_plugin.backend.model.args import ABSENT, Arg
from tb_plugin.backend.store.cache import Cache
from tests.builder import operator, write_trace
from tests.reading import extensions

NUMBER, ANYTHING = Arg(("n",), is_integer=True), Arg(("old", "new"))
LEAVES = st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-1e9, 1e9) | st.text()
VALUES = st.recursive(
    LEAVES, lambda v: st.lists(v) | st.dictionaries(st.just("n"), v), max_leaves=4
)
ARGS = st.fixed_dictionaries({}, optional={"x": VALUES, "old": VALUES, "n": VALUES, "new": VALUES})


@pytest.mark.parametrize("no_extensions", ["", "1"])
@settings(
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(all_args=st.lists(ARGS, min_size=1, max_size=6), indent=st.sampled_from([None, 1]))
def test_picked_args_are_those_in_the_file(tmp_path, monkeypatch, no_extensions, all_args, indent):
    monkeypatch.setenv("TBTRACE_NO_EXTENSIONS", no_extensions)
    all_args = [dict(sorted(args.items(), reverse=True)) for args in all_args]  # "new" is last
    events = [operator("op", 10 + at, 1, **args) for at, args in enumerate(all_args)]
    (path := tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}, indent=indent))
    rows, wanted = np.arange(len(events))[::-1], all_args[::-1]
    picked = Cache(None).open(path).pick_args(rows, NUMBER, ANYTHING)
    assert picked.integers[NUMBER].tolist() == [
        args["n"] if type(args.get("n")) is int else ABSENT for args in wanted
    ]
    code, values = picked.coded[ANYTHING]
    assert [values[each] for each in code] == [args.get("new", args.get("old")) for args in wanted]


@pytest.mark.parametrize("rows", [[2, 0, 1], [1, 2, 1]])
def test_args_can_be_picked_in_any_order_and_twice(tmp_path, rows):
    events = [operator("a", 10 * n + 10, 1, **{NUMBER.keys[0]: n}) for n in range(3)]
    trace = Cache(None).open(write_trace(tmp_path / "t.json", events))
    assert trace.pick_args(np.array(rows), NUMBER).integers[NUMBER].tolist() == rows


@pytest.mark.parametrize("is_native", [True, False], ids=["c", "python"])
def test_args_that_differ_only_in_integers_come_back_as_written(tmp_path, is_native):
    """The index is written once, and may then be read where the C code is not built."""
    chance = random.Random(1)
    extremes = [0, -1, 127, 128, 10**18 - 1, 1 - 10**18, 10**18, 1.5, "7"]
    all_args = [
        {key: chance.choice(extremes) for key in ("n", "new")}
        | {f"k{at}": chance.choice(extremes[:6]) for at in range(chance.choice([0, 1, 40]))}
        for _ in range(300)
    ]
    events = [operator("op", 10 + at, 1, **args) for at, args in enumerate(all_args)]
    trace = Cache(None).open(write_trace(tmp_path / "t.json", events))
    rows = chance.choices(range(len(events)), k=100)
    wanted = [all_args[row] for row in rows]
    with extensions(is_native):
        texts = trace.args_texts(np.array(rows))
        picked = trace.pick_args(np.array(rows), NUMBER, ANYTHING)
    assert texts == [[json.dumps(args)] for args in wanted]
    assert picked.integers[NUMBER].tolist() == [
        args["n"] if type(args["n"]) is int else ABSENT for args in wanted
    ]
    code, values = picked.coded[ANYTHING]
    assert [values[each] for each in code] == [args["new"] for args in wanted]
