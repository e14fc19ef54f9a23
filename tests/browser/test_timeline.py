import re

import pytest
from playwright.sync_api import expect

from tests.builder import annotation, complete, counter, kernel, launch, operator, write_trace
from tests.server import TensorBoard

HOST, STREAM, DENSE, COMMS = "thread 100", "stream 7", "stream 8", "stream 9"
MARKUP = "<img src=x onerror=alert(1)>"


def events():
    """One second. Stream 8 is 25% busy in the first half, and 75% in the second."""
    dense = {"pid": 0, "tid": 8}
    return [
        annotation("ProfilerStep#1", 0, 1_000_000),
        operator("aten::mm", 100_000, 200_000, **{"Comms Id": 2**64 - 1}),
        launch(150_000, 50_000, correlation=5),
        operator(MARKUP, 700_000, 200_000),
        kernel("void at::native::gemm<float>(float*)", 400_000, 200_000, correlation=5),
        kernel("tiny", 800_000, 0.003),
        kernel("ncclDevKernel_AllReduce", 0, 500_000, {"pid": 0, "tid": 9}),
        *(kernel("k", 40 * i, 10 if i < 12_500 else 30, dense) for i in range(25_000)),
        complete("python_function", "train.py(3): main", 0, 900_000),
        complete("python_function", "model.py(9): forward", 50_000, 400_000),
        counter("queue", 0, value=2),
        counter("queue", 500_000, value=8),
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("timeline")
    write_trace(folder / "runs/a/w.1.pt.trace.json", events(), rank=0)
    flags = ["--logdir", "runs", "--profiler_cache_dir", "cache", "--path_prefix", "/under/here"]
    started = TensorBoard(flags, folder)
    yield started
    started.stop()


@pytest.fixture
def tab(restart_tab):
    return restart_tab().settle()


def test_tracks_are_named_and_the_whole_trace_shows(tab):
    gpu = ["GPU 0", "Overlap", STREAM, DENSE, COMMS, "Utilisation", "Queue length"]
    names = [*gpu, "Process 100", HOST, f"Python · {HOST}", "queue"]
    expect(tab.frame.locator(".name .text")).to_have_text(names)
    expect(tab.status).to_contain_text("25,009 slices in 1 s · 1.01 s on screen")
    assert [tab.filled(STREAM, across) for across in (0.38, 0.52, 0.58, 0.62)] == [0, 1, 1, 0]


@pytest.mark.parametrize("pixel_ratio", [1, 1.25, 2])
def test_dense_regions_are_as_tall_as_they_are_busy(open_tab, server, pixel_ratio):
    tab = open_tab(server, device_scale_factor=pixel_ratio).settle()
    assert tab.plot.evaluate("canvas => canvas.width / canvas.clientWidth") == pytest.approx(
        pixel_ratio, abs=0.001
    )
    assert tab.filled(DENSE, 0.25) == pytest.approx(0.25, abs=0.06)
    assert tab.filled(DENSE, 0.75) == pytest.approx(0.75, abs=0.06)


def test_communication_is_orange_and_compute_is_not(tab):
    red, _, blue, _ = tab.column(COMMS, 0.45)[1]
    assert red > blue + 150
    red, _, blue, _ = tab.column(STREAM, 0.55)[1]
    assert red < blue + 60


def test_tooltips_describe_a_slice_a_crowd_and_a_counter(tab):
    tab.hover(STREAM, 0.5)
    expect(tab.tooltip).to_have_text("gemm<float>Kernel · 200 ms")
    tab.hover(DENSE, 0.25)
    # A pixel is just under 1 ms, so a bucket is 2^19 ns: 13.1 periods of 40 us.
    expect(tab.tooltip).to_contain_text(re.compile(r"longest of 1[34] in these 524 µs, 2[4-6].*%"))
    tab.hover("queue", 0.75)
    expect(tab.tooltip).to_have_text("queue8")
    tab.hover(STREAM, 0.2)
    expect(tab.tooltip).to_be_hidden()


def test_details_lead_from_a_kernel_to_its_operator(tab):
    tab.click(STREAM, 0.5)
    expect(tab.fact("Full name")).to_have_text("void at::native::gemm<float>(float*)")
    expect(tab.fact("Kind")).to_have_text("Kernel")
    expect(tab.fact("Start")).to_have_text("400 ms")
    expect(tab.fact("Launched by")).to_contain_text("cudaLaunchKernel")
    tab.fact("Operator").get_by_role("button", name="aten::mm").click()
    expect(tab.fact("Comms Id")).to_have_text("18446744073709551615")
    tab.page.keyboard.press("Escape")
    expect(tab.details).to_be_hidden()


def test_markup_in_a_name_stays_text(tab):
    tab.click(HOST, 0.8, 1)
    expect(tab.details.get_by_role("heading")).to_have_text(MARKUP)
    expect(tab.frame.locator("img")).to_have_count(0)


def test_a_3_ns_kernel_can_be_clicked_from_afar_and_zoomed_to(tab):
    across = 0.805 / 1.01  # the whole view has a margin of 0.5% on each side
    tab.click(STREAM, across)
    expect(tab.fact("Duration")).to_have_text("3 ns")
    start_ns, end_ns = tab.window_ns(lambda: tab.page.keyboard.press("f"))
    assert (end_ns - start_ns, start_ns) == (10, 799_999_997)
    assert [tab.filled(STREAM, across) for across in (0.3, 0.6, 0.7)] == [0, 1, 0]


def test_a_double_click_frames_a_slice_that_the_details_then_cover(open_tab, server):
    tab = open_tab(server, viewport={"width": 1300, "height": 590}).settle()
    x, y = tab.point(HOST, 0.25, 1)

    def double_click():
        tab.page.mouse.click(x, y)
        expect(tab.details).to_be_visible()
        assert tab.details.bounding_box()["y"] < y
        tab.page.mouse.down(click_count=2)
        tab.page.mouse.up(click_count=2)

    assert tab.window_ns(double_click) == (80_000_000, 320_000_000)
    expect(tab.details.get_by_role("heading")).to_have_text("aten::mm")
    assert tab.point(HOST, 0.5, 1)[1] < tab.details.bounding_box()["y"]


def test_an_event_that_cannot_be_read_says_why_and_one_being_indexed_waits(tab):
    tab.page.route("**/event?*", lambda route: route.abort(), times=1)
    tab.click(STREAM, 0.5)
    expect(tab.details).to_contain_text("TensorBoard does not answer")
    tab.details.get_by_role("button", name="Close").click()
    indexing = {"state": "indexing", "progress": 0.5, "error": None}
    tab.page.route(re.compile(r"/(event|tracks)\?"), lambda r: r.fulfill(status=202, json=indexing))
    tab.settle().click(STREAM, 0.5)
    expect(tab.frame.get_by_role("progressbar")).to_be_visible()
    tab.page.unroute_all(behavior="ignoreErrors")
    expect(tab.status).to_contain_text("25,009 slices")


def test_a_link_pasted_into_the_open_page_is_followed(tab):
    tab.page.goto(f"{tab.page.url}&profiler_window=1000_4000")
    expect(tab.status).to_contain_text("3 µs on screen")


def test_keys_work_again_after_another_of_tensorboards_tabs(open_tab, server):
    tab = open_tab(server).settle()
    tab.page.evaluate("location.hash = location.hash.replace('#profiler', '#scalars')")
    tab.page.frames[1].wait_for_function("innerHeight === 0", polling=50)
    tab.page.get_by_role("tab", name="profiler").click()
    tab.page.frames[1].wait_for_function("document.hasFocus()")
    start_ns, end_ns = tab.window_ns(lambda: tab.page.keyboard.press("w"))
    assert 0 < start_ns < end_ns < 10**9


def test_the_ruler_leaves_out_a_label_that_the_edge_would_cut(tab):
    written = """m => {
      const [canvas, texts] = [document.createElement("canvas"), []];
      canvas.getContext("2d").fillText = (text) => texts.push(text);
      const ticks = [{xPx: 0, text: "600 ms"}, {xPx: 180, text: "700 ms"}];
      m.paintTicks(canvas, {scale: {widthPx: 200}, ticks, theme: {}});
      return texts;
    }"""
    assert tab.run_module("timeline/controls/ruler.js", written) == ["600 ms"]


def test_zooming_out_keeps_what_was_on_screen_while_the_rest_loads(restart_tab):
    tab = restart_tab("&profiler_window=450000000_550000000").settle()
    tab.page.route("**/window?*", lambda route: route.abort())
    tab.hover(STREAM, 0.5)
    tab.zoom(400)
    expect(tab.status).to_contain_text("TensorBoard does not answer")
    assert [tab.filled(STREAM, across) for across in (0.1, 0.45, 0.55, 0.9)] == [0, 1, 1, 0]


def test_ctrl_and_the_wheel_zoom_at_the_pointer(tab):
    tab.hover(STREAM, 0.25)
    start_ns, end_ns = tab.window_ns(lambda: tab.zoom(-400))
    assert end_ns - start_ns == pytest.approx(1.01e9 / 4)
    assert start_ns + (end_ns - start_ns) / 4 == pytest.approx(0.2475e9, rel=0.01)


def test_keys_and_dragging_zoom_and_pan(tab):
    def press(key):
        return tab.window_ns(lambda: tab.page.keyboard.press(key))

    def drag():
        tab.page.mouse.down()
        tab.hover(STREAM, 0.25)
        tab.page.mouse.up()

    tab.hover(STREAM, 0.5)
    first = tab.window_ns(lambda: tab.zoom(-1000))
    closer = press("w")
    assert first[0] < closer[0] < closer[1] < first[1]
    right = press("d")
    assert right[0] > closer[0]
    left = press("a")
    assert left[0] < right[0]
    wider = press("s")
    assert wider[0] < left[0] < left[1] < wider[1]
    dragged = tab.window_ns(drag)
    assert dragged[0] - wider[0] == pytest.approx((wider[1] - wider[0]) / 4, rel=0.01)
    expect(tab.details).to_be_hidden()
    assert press("0") == (-5_000_000, 1_005_000_000)


def test_the_window_survives_a_reload(tab):
    tab.hover(STREAM, 0.5)
    tab.window_ns(lambda: tab.zoom(-2000))
    tab.page.reload()
    expect(tab.status).to_contain_text("986 µs on screen")


def test_tracks_and_processes_collapse(tab):
    python = tab.toggle(f"Python · {HOST}")
    expect(python).to_have_attribute("aria-expanded", "false")
    python.click()
    tab.settle().hover(f"Python · {HOST}", 0.3, 1)
    expect(tab.tooltip).to_contain_text("forward · model.py:9")
    tab.toggle(HOST).click()
    tab.settle().hover(HOST, 0.25)
    expect(tab.tooltip).to_contain_text("aten::mm")
    tab.toggle("GPU 0").click()
    expect(tab.name(STREAM)).to_have_count(0)


def test_it_draws_from_what_it_has_and_drops_stale_requests(tab):
    held = []
    tab.page.route("**/window?*", lambda route: held.append(route))
    tab.hover(STREAM, 0.4)
    with tab.page.expect_request("**/window?*pixels=1024*") as first:
        tab.zoom(-600)
    expect(tab.status).to_contain_text("126 ms on screen")
    expect(tab.frame.locator(".timeline")).to_have_attribute("aria-busy", "true")
    assert [tab.filled(STREAM, across) for across in (0.3, 0.9)] == [0, 1]
    assert tab.filled(DENSE, 0.5) == pytest.approx(0.25, abs=0.06)
    with tab.page.expect_event("requestfailed", lambda request: request.url == first.value.url):
        tab.zoom(-600)
    for route in held:
        route.continue_()
    tab.page.unroute("**/window?*")
    tab.settle()


def test_it_says_when_the_server_is_gone_and_recovers(tab):
    tab.page.route("**/window?*", lambda route: route.abort())
    tab.hover(STREAM, 0.5)
    tab.zoom(-600)
    expect(tab.status).to_contain_text("TensorBoard does not answer")
    tab.page.unroute("**/window?*")
    expect(tab.settle().status).to_contain_text("126 ms on screen")


def test_it_follows_dark_mode(open_tab, server):
    tab = open_tab(server).settle()

    def lightness():
        colour = tab.frame.locator("body").evaluate(
            "body => getComputedStyle(body).backgroundColor"
        )
        return int(re.search(r"\d+", colour)[0])

    assert lightness() > 240
    tab.page.locator("app-header-dark-mode-toggle button").click()
    tab.page.get_by_role("menuitem", name="Dark").click()
    expect(tab.frame.locator("html")).to_have_class("dark")
    assert lightness() < 50
    assert max(tab.settle().column("GPU 0", 0.5)[8][:3]) < 60  # the canvas too
