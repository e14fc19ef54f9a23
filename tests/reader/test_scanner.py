"""The C scanner against the Python reader, and both against how the file is cut into chunks."""

import json
import random
import re
import warnings
from decimal import Decimal
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tb_plugin import report
from tb_plugin.backend.readers.chrome import chunk
from tb_plugin.backend.readers.chrome.scanner import has_scanner
from tb_plugin.sampler import sweeps
from tests.builder import counter, kernel, launch, operator, trace_text
from tests.needs import missing
from tests.reading import extensions, read_plain

AWKWARD = ['},{"ph":', "},{", '"', "\\", "\n", "\0", "é", "😀", "]}", "/", " ", "a", "x" * 17]
ANCHOR = json.dumps(operator("anchor", 1, 1))
MALFORMED = [
    '{"ph": "X", "name": "a "b" c", "pid": 1, "tid": 1, "ts": 3, "dur": 1}',
    '{"ph": "X", "name": "C:\\dir", "pid": 1, "tid": 1, "ts": 4, "dur": 1}',
    '{"ph": "X", "name": "k", "ts": 5, "dur": 1, "args": {"a": , "correlation": 1}}',
    '{"ph": "X", "name": "k", "ts": 6, "dur": 1, "args": {"a": nan, "b": [{}, {"id": {}}]}}',
    '{"ph": "X", "name": "\\udc00", "ts": 7, "dur": 01}',
    '{"ph": "X", "name": "k", "ts": 8, "dur": 1, "args": {"a": [1,]}}',
    '{"ph": "X", "name": "k", "ts": 9, "dur": 1, "\\u0061rgs": {"correlation": 1}}',
    '{"ph": "X", "na": }',
    "null",
]

texts = st.lists(st.sampled_from(AWKWARD), max_size=4).map("".join)
strings = st.builds(json.dumps, texts, ensure_ascii=st.booleans())
numbers = st.builds(
    "{}{}{}".format,
    st.integers(-3, 40) | st.sampled_from([1_700_000_000_000_000, 4 * 10**15 - 1, 10**20]),
    st.sampled_from(["", "", ".5", ".001", ".0005", ".99949", ".9995"]),
    st.sampled_from(["", "", "", "e2", "E-3", "e+400"]),
)
ids = st.sampled_from(["1", "2", '"1"', "-1", "1.0", '"0x1f"', str(2**64 - 1), "null", '"\\u0031"'])
times = numbers | numbers.map('"{}"'.format)
spaces = st.sampled_from(["", " ", "\r\n\t"])


@st.composite
def objects(draw, required, optional):
    members = draw(st.fixed_dictionaries(required, optional=optional))
    space = draw(spaces)
    pairs = [f'"{key}"{space}:{space}{members[key]}' for key in draw(st.permutations([*members]))]
    return "{" + space + f"{space},{space}".join(pairs) + space + "}"


nested = st.sampled_from(
    ["[]", "true", '[{"a":1},{"ph":"X","ts":1}]', '{"args":{"correlation":2}}']
)
args = objects(
    {},
    {
        "correlation": ids,
        "External id": ids,
        "Collective name": strings,
        "value": numbers,
        "more": nested | strings,
    },
)
events = objects(
    {
        "ph": st.sampled_from("XXXXBEiCMsfb").map(json.dumps),
        "cat": st.sampled_from(["cpu_op", "kernel", "cuda_runtime", "ac2g"]).map(json.dumps),
        "name": strings,
        "ts": times,
        "dur": times,
    },
    {"pid": ids, "tid": ids | strings, "id": ids, "args": args, "extra": nested},
)


@pytest.fixture
def scanner():
    if not has_scanner():
        missing("the C scanner")


@pytest.mark.usefixtures("scanner")
def test_the_c_extensions_are_the_path_in_use():
    data = trace_text(
        [operator("é", 0, 5), launch(1, 1, 2), kernel("k", 3, 1), counter("c", 0, n=1)]
    )
    with (
        mock.patch.object(chunk, "read_or_repair", side_effect=AssertionError),
        mock.patch.object(sweeps.Intervals, "lists", side_effect=AssertionError),
    ):
        assert read_plain(data.encode())["slices"] == 3
        intervals = sweeps.Intervals([0], [0], [1])
        assert sweeps.pack_lanes(intervals, [0], [0]).tolist() == [0]


def test_the_switch_turns_the_scanner_off():
    with extensions(False):
        assert not has_scanner()


@pytest.mark.usefixtures("scanner")
@settings(max_examples=150)
@given(
    st.lists(events | events | st.sampled_from(MALFORMED), min_size=2, max_size=8),
    spaces,
    st.integers(8, 300),
)
def test_c_equals_python_at_any_chunk_size(written, space, chunk_bytes):
    listed = f"{space},{space}".join([ANCHOR, *written])
    data = f'{{"traceEvents":[{listed}],"distributedInfo":{{"rank":1}}}}'.encode()
    whole = read_plain(data)
    assert whole["rank"] == 1
    assert read_plain(data, chunk_bytes) == whole
    with extensions(False):
        assert read_plain(data) == whole


@pytest.mark.usefixtures("scanner")
@pytest.mark.parametrize("layouts", [3, 40, 3000])
def test_layouts_that_nearly_repeat_are_told_apart(layouts):
    chance = random.Random(layouts)
    keys = ["correlation", "correlatiom", "Collective name", "Collective namf", "x" * 46, ""]

    def members(pairs):
        def space():
            return chance.choice(["", "", "", " ", "\n" + " " * chance.choice([2, 9, 50])])

        return "{" + ",".join(f'{space()}"{key}":{space()}{value}' for key, value in pairs) + "}"

    def layout():
        args = members((key, "#") for key in chance.sample(keys, chance.randrange(4)))
        fields = {"name": '"#"', "ts": "#", "dur": "#", "dus": "#", "tid": "#", "args": args}
        return members([("ph", '"X"'), *chance.sample(sorted(fields.items()), len(fields))])

    known = [layout() for _ in range(layouts)]
    written = [
        re.sub("#", lambda _: str(chance.randint(1, 99)), text)
        for text in chance.choices(known, k=3000)
    ]
    data = f'{{"traceEvents":[{",".join(written)}]}}'.encode()
    with mock.patch.object(chunk, "read_or_repair", side_effect=AssertionError):
        scanned = read_plain(data)
    with extensions(False):
        assert scanned == read_plain(data)


@pytest.mark.usefixtures("scanner")
@settings(max_examples=60)
@given(st.lists(events, min_size=1, max_size=3), st.randoms(use_true_random=False))
def test_events_that_repeat_with_other_numbers_are_read_as_python_reads_them(shapes, chance):
    others = ["0", "-0", "7", "-7", "1.5", "2e1", "9" * 18, "-" + "9" * 18, "9" * 19, "12345678"]

    def repeat(text):
        def number(found):
            return chance.choice(others) if chance.random() < 0.3 else found[0]

        return re.sub(r"(?<![\w.+-])-?[0-9]+(?![\w.])", number, text)

    listed = ",".join([ANCHOR, *map(repeat, shapes * 8)])
    scanned = read_plain(data := f'{{"traceEvents":[{listed}]}}'.encode())
    with extensions(False):
        assert scanned == read_plain(data)


@pytest.mark.usefixtures("scanner")
def test_events_are_read_on_when_too_many_differ_to_be_remembered():
    written = [operator(f"op {n}", n, 1, **{"External id": n}) for n in range(20_000)]
    read = read_plain(trace_text(written * 2).encode())
    assert sorted(event["name"] for event in read["events"]) == sorted(
        event["name"] for event in written * 2
    )
    assert [json.loads(text) for text in read["args"]] == [event["args"] for event in written * 2]


def test_tied_rows_have_one_order_whoever_reads_their_events(tmp_path):
    names = ["d", "b", "needs a repair", "a", "c"]
    text = trace_text([kernel(name, 10 * at + 1, 5) for at, name in enumerate(names)])
    (path := tmp_path / "t.json").write_text(text.replace("needs a", 'needs "a"'))

    def order(has_extensions):
        with extensions(has_extensions), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return report("kernels", path, cache_dir=tmp_path / str(has_extensions))["name"]

    assert order(True) == order(False) == ["d", "b", 'needs "a" repair', "a", "c"]


def test_a_boundary_at_every_offset():
    decoy = operator("},{", 2, 1, items=[{"a": 1}, {"ph": "X", "name": "decoy", "ts": 1, "dur": 1}])
    data = f'{{"traceEvents":[{ANCHOR},{json.dumps(decoy)},{MALFORMED[0]},{ANCHOR}]}}'.encode()
    whole = read_plain(data)
    assert {event["name"] for event in whole["events"]} == {"anchor", "},{", 'a "b" c'}
    for chunk_bytes in range(len(data) // 10, len(data)):
        assert read_plain(data, chunk_bytes) == whole


@pytest.mark.usefixtures("either_reader")
@pytest.mark.parametrize(
    ("written", "ns"),
    [
        ("7900000000000.001", 7_900_000_000_000_001),
        ("1700000000000000.123", 1_700_000_000_000_000_123),
        ('"1700000000000000.123"', 1_700_000_000_000_000_123),
        ("1.700000000000000123e15", 1_700_000_000_000_000_123),
        ("15E-1", 1500),
        ("0.5", 500),
        ("0.0004999", 0),
        ("0.0005", 1),
        ("-1.9995", -2000),
    ],
)
def test_times_are_exact(written, ns):
    assert read_plain(b'[{"ph":"X","ts":%s,"dur":1}]' % written.encode())["origin_ns"] == ns


@pytest.mark.parametrize("native", [True, False], ids=["c", "python"])
@settings(max_examples=40)
@given(name=texts, is_ascii=st.booleans(), ns=st.integers(0, 3 * 10**18))
def test_any_name_and_time_come_back_as_written(native, name, is_ascii, ns):
    quoted, ts = json.dumps(name, ensure_ascii=is_ascii), Decimal(ns).scaleb(-3)
    with extensions(native):
        trace = read_plain(f'[{{"ph":"i","name":{quoted},"ts":{ts}}}]'.encode())
    assert (trace["events"][0]["name"], trace["origin_ns"], trace["notes"]) == (name, ns, [])
