"""The routes' replies, from a real TensorBoard."""

import csv
import gzip
import io
import json
from pathlib import Path

import pytest

from tests.builder import counter, kernel, launch, operator, write_trace
from tests.server import TensorBoard

ROOT = "data/plugin/profiler"
STATIC = Path(__file__).parents[2] / "fe_static"
WINDOW = {"start_ns": 0, "end_ns": 100_000, "pixels": 100}
EVENTS = [
    operator("aten::mm", 1000, 50, Addr=2**64 - 1, dims=[[2**63 + 1]], note="naïve"),
    launch(1010, 10, correlation=7),
    kernel("gemm", 1060, 40, correlation=7),
    counter("power", 1000, watts=300),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    write_trace(folder / "logs/run/a.json", EVENTS, rank=1)
    write_trace(folder / "logs/run/b.json", [operator("f", 2 * i + 1, 1) for i in range(2000)], 0)
    write_trace(folder / "logs/run/c.json", EVENTS[:1], rank=2)
    flags = ["--logdir", folder / "logs", "--profiler_cache_dir", folder / "cache"]
    server = TensorBoard(flags, folder)
    yield server
    server.stop()


@pytest.fixture(scope="module")
def ids(server):
    found = {trace["worker"]: trace["id"] for trace in server.runs()["run"]}
    for trace in found.values():
        assert server.answer("tracks", trace=trace)[0] == 200
    return found


def slices(window):
    """(name, start, duration) to id."""
    return {
        (window["labels"][label]["name"], start_ns, duration_ns): event_id
        for lane in window["lanes"]
        for label, start_ns, duration_ns, event_id in zip(
            *(lane["slices"][key] for key in ("label", "start_ns", "duration_ns", "id")),
            strict=True,
        )
    }


def test_the_tab_is_listed(server):
    plugin = server.plugins()["profiler"]
    assert (plugin["enabled"], plugin["tab_name"]) == (True, "Profiler")


def test_every_file_of_the_page_is_served_with_its_type(server):
    types = {".js": "text/javascript", ".css": "text/css"}
    paths = [path for path in STATIC.rglob("*") if path.suffix in types]
    assert STATIC / "main.js" in paths
    for path in paths:
        status, headers, body = server.fetch(f"{ROOT}/static/{path.relative_to(STATIC)}")
        assert (status, body) == (200, path.read_bytes())
        assert headers.get_content_type() == types[path.suffix]
        assert headers["X-Content-Type-Options"] == "nosniff"
    assert server.fetch(f"{ROOT}/static/../pyproject.toml")[0] == 404


def test_a_window_has_all_tracks_or_the_chosen_lanes(server, ids):
    _, body = server.get("tracks", trace=ids["a"])
    assert body["duration_ns"] == 100_000
    track = {each["name"]: each["id"] for each in body["tracks"]}

    _, whole = server.get("window", trace=ids["a"], **WINDOW)
    call, gemm = ("cudaLaunchKernel", 10_000, 10_000), ("gemm", 60_000, 40_000)
    assert set(slices(whole)) == {("aten::mm", 0, 50_000), call, gemm}
    assert [each["last"] for each in whole["counters"]] == [[300]]

    chosen = f"{track['thread 100']}:1-1,{track['stream 7']}"
    _, part = server.get("window", trace=ids["a"], **WINDOW, tracks=chosen)
    assert (set(slices(part)), part["counters"]) == ({call, gemm}, [])


def test_args_come_as_text_so_that_large_integers_stay_exact(server, ids):
    event_id = slices(server.get("window", trace=ids["a"], **WINDOW)[1])["aten::mm", 0, 50_000]
    assert server.get("event", trace=ids["a"], id=event_id)[1]["args"] == [
        ["Addr", "18446744073709551615"],
        ["dims", "[[9223372036854775809]]"],
        ["note", "naïve"],
    ]


def test_a_large_reply_is_gzipped_for_those_who_accept_it(server, ids):
    path = f"{ROOT}/window?trace={ids['b']}&start_ns=0&end_ns=4000000&pixels=4000"
    _, _, plain = server.fetch(path)
    _, headers, packed = server.fetch(path, {"Accept-Encoding": "gzip"})
    assert len(slices(json.loads(plain))) == 2000
    assert (headers["Content-Encoding"], int(headers["Content-Length"])) == ("gzip", len(packed))
    assert gzip.decompress(packed) == plain


@pytest.mark.parametrize(
    ("route", "name", "value", "status"),
    [
        ("tracks", "trace", "", 400),
        ("tracks", "trace", "unknown", 404),
        ("window", "start_ns", "", 400),
        ("window", "start_ns", "1.5", 400),
        ("window", "start_ns", -(2**63), 400),
        ("window", "end_ns", 0, 400),
        ("window", "end_ns", "9" * 5000, 400),
        ("window", "pixels", 0, 400),
        ("window", "pixels", 10**9, 400),
        ("window", "tracks", "0,,1", 400),
        ("window", "tracks", "99", 400),
        ("event", "id", "", 400),
        ("event", "id", -1, 400),
        ("event", "id", 2**64, 400),
        ("table", "view", "unknown", 400),
        ("table", "run", "", 400),
        ("table", "run", "unknown", 404),
        ("table", "sort", "unknown", 400),
        ("table", "format", "xml", 400),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_parameter_is_named(server, ids, route, name, value, status):
    good = {"trace": ids["a"], **WINDOW, "id": 0, "view": "summary", "run": "run"}
    assert server.get(route, **good)[0] == 200
    actual, body = server.get(route, **good | {name: value})
    assert (actual, body["error"].split()[0]) == (status, name)


@pytest.mark.parametrize(
    ("order", "counts"),
    [
        ({}, [2000, 3, 1]),
        ({"sort": "slices"}, [1, 3, 2000]),
        ({"sort": "file", "descending": 1}, [1, 2000, 3]),
    ],
)
def test_a_table_is_sorted_by_rank_or_as_asked(server, ids, order, counts):
    _, table = server.get("table", view="summary", run="run", **order)
    assert [row["slices"] for row in table["rows"]] == counts
    assert (table["pending"], table["errors"]) == (0, [])
    assert {each["name"]: each["unit"] for each in table["columns"]}["duration_us"] == "us"


def test_a_table_downloads_as_csv(server, ids):
    _, headers, body = server.fetch(f"{ROOT}/table?view=summary&run=run&sort=slices&format=csv")
    assert (headers.get_content_type(), headers.get_filename()) == ("text/csv", "summary.csv")
    rows = csv.DictReader(io.StringIO(body.decode()))
    assert [row["file"] for row in rows] == ["c.json", "a.json", "b.json"]
