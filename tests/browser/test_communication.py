"""The Overlap, Collectives and Stragglers pages, and the timeline's Overlap track."""

import re

import pytest
from playwright.sync_api import expect

from tests.builder import annotation, complete, kernel, launch, operator, write_trace
from tests.nccl.synthetic import log
from tests.server import TensorBoard, wait_for

NCCL = "ncclDevKernel_AllReduce"
ORANGE = [0xF5, 0x9A, 0x42, 255]
GROUPS, EXPOSED = "By type, group and size", "Longest exposed communication"


def step(number, compute_us, arrives_us, ranks=2):
    """1 ms: compute from 0, an all-reduce of 4 MB until 900 us, and then a copy of 50 us."""
    at_us = 1000 * (number - 1)
    args = {
        "Collective name": "allreduce",
        "Process Group Name": "0",
        "Group size": ranks,
        "dtype": "Float",
        "In msg nelems": 10**6,
        "Seq": number,
        "correlation": number,
    }
    return [
        annotation(f"ProfilerStep#{number}", at_us, 1000),
        launch(at_us + 10, 5, correlation=number),
        kernel("gemm", at_us, compute_us),
        kernel(NCCL, at_us + arrives_us, 900 - arrives_us, {"pid": 0, "tid": 9}, **args),
        complete("gpu_memcpy", "Memcpy DtoH", at_us + 900, 50, {"pid": 0, "tid": 7}),
    ]


def write_job(folder):
    """Rank 1 arrives 400 us late, twice. Rank 0 hides 100 and then 50 us of its 600."""
    write_trace(folder / "a.1.pt.trace.json", step(1, 400, 300) + step(2, 350, 300), rank=0)
    write_trace(folder / "b.1.pt.trace.json", step(1, 700, 700) + step(2, 700, 700), rank=1)


def nccl_log(program, *times_us):
    """Of 1 MB and 4 MB on two ranks."""
    rows = [
        f"{size} {size // 4} float sum -1" + f" {us} {size / us / 1000} {size / us / 1000} 0" * 2
        for size, us in zip((10**6, 4 * 10**6), times_us, strict=True)
    ]
    return log(*rows, ranks=2, program=program)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("communication")
    runs = folder / "runs"
    write_job(runs / "job")
    (runs / "job/all_reduce.log").write_text(nccl_log("all_reduce_perf", 50.0, 100.0))
    (runs / "job/alltoall.log").write_text(nccl_log("alltoall_perf", 60.0, 120.0))
    for rank in range(3):  # only in step 7 is a rank late
        late = [700 if (rank, number) == (1, 7) else 300 for number in range(1, 11)]
        events = [e for number, us in enumerate(late, 1) for e in step(number, us, us, ranks=3)]
        write_trace(runs / f"many/w{rank}.1.pt.trace.json", events, rank=rank)
    for span in (1, 2):
        write_trace(runs / f"spans/w.{span}.pt.trace.json", step(span, 400, 300), rank=0)
    write_trace(runs / "alone/w.1.pt.trace.json", [operator("aten::mm", 0, 9), kernel("k", 5, 20)])
    write_trace(runs / "idle/w.1.pt.trace.json", [annotation("nothing", 0, 0)])
    streams = [(gpu, tid) for gpu in (0, 1) for tid in range(40)]
    kernels = [kernel("k", 0, 10, {"pid": gpu, "tid": tid}) for gpu, tid in streams]
    write_trace(runs / "tall/w.1.pt.trace.json", kernels)
    (runs / "broken").mkdir()
    (runs / "broken/w.1.pt.trace.json").write_text("version https://git-lfs.github.com/spec/v1\n")
    started = TensorBoard(["--logdir", "runs", "--profiler_cache_dir", "cache"], folder)
    try:
        for run in started.runs():
            wait_for(
                lambda run=run: not started.get("table", view="summary", run=run)[1]["pending"]
            )
        yield started
    finally:
        started.stop()


@pytest.fixture
def open_run(open_tab, server):
    def start(run, **options):
        return open_tab(server, f"&profiler_trace={server.runs()[run][0]['id']}", **options)

    return start


def follow(tab, link, **options):
    """The worker and the window, in microseconds, that a click leads to."""
    link.click(**options)
    start_ns, end_ns = tab.saved_window_ns()
    worker = tab.select("Worker").locator("option:checked").text_content()
    return worker, start_ns / 1000, end_ns / 1000


def show(tab, title, row):
    return tab.section(title).get_by_role("button", name="Show", exact=True).nth(row)


def test_the_overlap_track_colours_each_state_and_sums_the_window(open_run):
    tab = open_run("job").settle()
    readout = tab.name("Overlap").locator("output")
    expect(readout).to_have_text("12.5% hidden · 1.05 ms exposed")
    states = [
        (100, "Compute only", [0x7F, 0xB2, 0xEA, 255]),
        (350, "Compute hiding communication", [0x3F, 0xA5, 0x8C, 255]),
        (600, "Exposed communication", ORANGE),
        (925, "Exposed copies", [0xDE, 0x9B, 0xC8, 255]),
        (975, "Idle", [0, 0, 0, 0]),
    ]
    for time_us, name, colour in states:
        across = (time_us + 10) / 2020
        assert tab.column("Overlap", across)[8] == colour
        tab.hover("Overlap", across)
        expect(tab.tooltip.locator("p")).to_have_text([f"{name}: 100%"])
    url = tab.page.url
    for window, text in [
        ("325000_625000", "25% hidden · 225 µs exposed"),
        ("0_300000", "No communication on screen"),
    ]:
        tab.page.goto(f"{url}&profiler_window={window}")
        expect(readout).to_have_text(text)


def test_overlap_bars_are_to_scale_and_lead_to_their_step(open_run):
    tab = open_run("job").view("Overlap")
    whole = tab.section("Whole trace")
    expect(whole.locator(".caption")).to_have_text(
        ["1.95 ms · 12.5% hidden", "1.95 ms · 0% hidden"]
    )
    bar = whole.get_by_role("button", name="Rank 0")
    widths_px = [part.bounding_box()["width"] for part in bar.locator("span").all()]
    widths_us = [1950 * px / bar.bounding_box()["width"] for px in widths_px]
    assert widths_us == pytest.approx([600, 150, 1050, 100, 50], abs=2)
    expect(bar.get_by_text("600 µs")).to_be_visible()
    expect(bar.get_by_text("50 µs", exact=True)).to_be_hidden()  # it would be cut short
    assert follow(tab, bar) == ("Rank 0 · a", -19.5, 1969.5)
    bar = tab.view("Overlap").frame.get_by_role("button", name="Step 2 · Rank 1")
    assert follow(tab, bar) == ("Rank 1 · b", 990, 2010)
    expect(tab.details).to_be_hidden()


def test_a_bar_scrolls_the_timeline_to_its_device(open_run):
    tab = open_run("tall").view("Overlap")
    follow(tab, tab.section("Whole trace").get_by_role("button", name="GPU 1"))
    expect(tab.settle().name("GPU 1")).to_be_in_viewport()
    expect(tab.name("Overlap")).to_be_in_viewport(ratio=1)


def test_counters_that_come_late_leave_the_device_on_screen(open_run):
    def without_counters(route):
        route.continue_(url=route.request.url.replace("with_counters=1", "with_counters=0"))

    tab, held = open_run("tall").view("Overlap"), []
    tab.page.route("**/tracks?*", without_counters)
    tab.page.route("**/counters?*", lambda route: held.append(route), times=1)
    with tab.page.expect_request("**/counters?*"):
        tab.section("Whole trace").get_by_role("button", name="GPU 1").click()
    expect(tab.name("Overlap")).to_be_in_viewport(ratio=1)
    held[0].continue_()
    expect(tab.settle().name("Overlap")).to_be_in_viewport(ratio=1)


def test_overlap_tables_lead_to_their_rows(open_run):
    tab = open_run("job").view("Overlap")
    expect(tab.cells(EXPOSED, "Exposed")).to_have_text(["550 µs", "500 µs", "200 µs", "200 µs"])
    assert follow(tab, show(tab, EXPOSED, 1)) == ("Rank 0 · a", 150, 1150)
    expect(tab.details.get_by_role("heading")).to_have_text(NCCL)
    expect(tab.fact("Start")).to_have_text("300 µs")
    assert follow(tab, show(tab.view("Overlap"), "Each device", 1)) == ("Rank 1 · b", -19.5, 1969.5)
    assert follow(tab, show(tab.view("Overlap"), "Each step", 1)) == ("Rank 0 · a", 990, 2010)


def test_the_heat_map_shows_the_late_rank_and_leads_to_it(open_run):
    tab = open_run("many").view("Overlap")
    section = tab.section("Exposed communication by rank and step")
    expect(section.locator(".axis.top span")).to_have_text(["Rank 0", "Rank 1", "Rank 2"])
    heat = section.locator("canvas")
    alphas = heat.evaluate("c => [...c.getContext('2d').getImageData(0, 0, 10, 3).data]")[3::4]
    assert [divmod(at, 10) for at, alpha in enumerate(alphas) if alpha < 255] == [(1, 6)]
    box = heat.bounding_box()
    cell = {"x": 0.65 * box["width"], "y": 0.5 * box["height"]}
    heat.hover(position=cell)
    expect(tab.tooltip).to_have_text("Rank 1 · step 7200 µs exposed in 1 ms (20%)")
    assert follow(tab, heat, position=cell) == ("Rank 1 · w1", 5990, 7010)


def test_paging_and_sorting_outlast_a_visit_to_the_timeline(open_run):
    tab = open_run("many", viewport={"width": 1300, "height": 500}).view("Collectives")
    calls = tab.section("Each call")
    expect(calls.locator("header .caption")).to_contain_text("1\N{EN DASH}20 of 30 rows")
    expect(calls.get_by_role("button", name="Previous")).to_be_disabled()
    calls.get_by_role("button", name="Duration").click()
    expect(calls.locator("th[aria-sort=descending]")).to_have_text("Duration")
    calls.get_by_role("button", name="Next").click()
    last_page = ["600 µs"] * 9 + ["200 µs"]
    expect(tab.cells("Each call", "Duration")).to_have_text(last_page)
    expect(calls.get_by_role("button", name="Next")).to_be_disabled()
    assert follow(tab, show(tab, "Each call", 9)) == ("Rank 1 · w1", 6300, 7300)
    expect(tab.fact("Seq")).to_have_text("7")
    expect(tab.view("Collectives").cells("Each call", "Duration")).to_have_text(last_page)
    expect(show(tab, "Each call", 9)).to_be_in_viewport()


def test_collectives_lie_over_the_curve_of_their_type(open_run):
    tab = open_run("job").view("Collectives")
    expect(tab.cells(GROUPS, "Bus bw")).to_have_text(["20 GB/s"])
    expect(tab.cells(GROUPS, "Of nccl-tests")).to_have_text(["50%"])
    expect(tab.cells("nccl-tests", "Size")).to_have_text(["1 MB", "4 MB"] * 2)
    chart = tab.frame.locator("svg.bandwidth")
    expect(chart.locator("polyline")).to_have_text([re.compile("all_reduce on 2 ranks")])
    *_, small, large = (
        p.split(",") for p in chart.locator("polyline").get_attribute("points").split()
    )
    dot = chart.locator("circle")
    # The run has 20 GB/s at 4 MB. The curve has that at 1 MB, and is higher at 4 MB.
    assert [dot.get_attribute("cx"), dot.get_attribute("cy")] == [large[0], small[1]]
    assert float(large[1]) < float(small[1])
    for link in (dot, show(tab, GROUPS, 0)):
        tab.view("Collectives")
        assert follow(tab, link)[0] == "Rank 0 · a"
        expect(tab.fact("Duration")).to_have_text("600 µs")


def test_the_straggler_comes_first_and_leads_to_its_collective(open_run):
    tab = open_run("job").view("Stragglers")
    expect(tab.note("straggler")).to_contain_text(re.compile("[Rr]ank 1"))
    expect(tab.cells("Each rank", "Caused wait")).to_have_text(["800 µs", "0 ns"])
    for link in (tab.frame.locator(".bars button").first, show(tab, "Each rank", 0)):
        tab.view("Stragglers")
        assert follow(tab, link) == ("Rank 1 · b", 300, 1300)
        expect(tab.fact("Start")).to_have_text("700 µs")


def test_a_step_narrows_each_page(open_run):
    tab = open_run("job").view("Stragglers")
    expect(tab.select("Scope").locator("option[value='2']")).to_be_attached()
    tab.select("Scope").select_option("2")
    expect(tab.cells("Each rank", "Caused wait")).to_have_text(["400 µs", "0 ns"])
    tab.view("Collectives")
    expect(tab.cells(GROUPS, "Calls")).to_have_text(["2"])
    expect(tab.cells("nccl-tests", "Size")).to_have_count(4)
    tab.view("Overlap")
    expect(tab.cells("Each device", "Overlapped")).to_have_text(["50 µs", "0 ns"])


def test_the_spans_of_one_rank_are_told_apart(open_run):
    tab = open_run("spans").view("Overlap")
    labels = tab.section("Whole trace").locator(".label")
    expect(labels).to_have_text(["Rank 0, span 1", "Rank 0, span 2"])
    files = tab.cells("Each device", "File")
    expect(files).to_have_text(["w.1.pt.trace.json", "w.2.pt.trace.json"])


@pytest.mark.parametrize(
    ("run", "sentence", "bars"),
    [("alone", "There is no communication", 1), ("idle", "There is no", 0), ("broken", "Left", 0)],
)
def test_a_run_with_nothing_to_chart_gets_a_sentence(open_run, run, sentence, bars):
    tab = open_run(run)
    for view in ("Stragglers", "Collectives", "Overlap"):
        page = tab.view(view).frame.locator(".page")
        expect(page.locator(".notes")).to_have_text(re.compile(f"^{sentence}"))
        assert not re.search(r"NaN|undefined|null|Infinity|∞", page.inner_html())
        assert page.locator("svg, canvas, .bars").count() == (bars if view == "Overlap" else 0)
    if bars:
        expect(tab.section("Each step").locator("[data-code='no_steps']")).to_be_visible()


def test_charts_stay_legible_in_a_narrow_window(open_run):
    tab = open_run("job", viewport={"width": 480, "height": 700}).view("Collectives")
    assert tab.frame.locator("svg text").first.bounding_box()["height"] > 11
    for view in ("Overlap", "Stragglers", "Collectives"):
        page = tab.view(view).frame.locator(".page")
        assert page.evaluate("page => page.scrollWidth - page.clientWidth") == 0


def test_the_reload_button_finds_a_new_log(tensorboard, open_tab, tmp_path):
    write_job(tmp_path)
    tab = open_tab(tensorboard("--logdir", tmp_path)).view("Collectives")
    expect(tab.section("Each call")).to_contain_text("4 rows")
    expect(tab.section("nccl-tests").locator("[data-code=no_nccl_tests]")).to_be_visible()
    (tmp_path / "all_reduce.log").write_text(nccl_log("all_reduce_perf", 50.0, 100.0))
    tab.page.locator("app-header-reload button").click()
    expect(tab.frame.locator("polyline")).to_have_count(1)
