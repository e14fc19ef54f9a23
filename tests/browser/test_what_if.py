"""The What-if page, and the critical path on the timeline and in other pages' tables."""

import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.builder import annotation, write_trace
from tests.replay.jobs import launched, two_ranks
from tests.server import TensorBoard, wait_for

PAGE = "&profiler_run=job&profiler_view=what_if"
PATH_COLOUR = [0xC6, 0x28, 0x28, 255]
_PIXELS_AT_BOTTOM = """(canvas, colour) => {
  const {data} = canvas.getContext("2d").getImageData(0, canvas.height - 2, canvas.width, 1);
  return data.filter((_, at) => at % 4 === 0 && `${data.slice(at, at + 4)}` === `${colour}`).length;
}"""
ODD_NAME = "f<a=b>(c[0], *d)@1 + \\$"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    logdir, folder = tmp_path_factory.mktemp("logdir"), tmp_path_factory.mktemp("server")
    two_ranks(logdir / "job")
    odd = [annotation("ProfilerStep#1", 0, 20), *launched("aten::mm", ODD_NAME, 0, 10, 400, 1)]
    write_trace(logdir / "odd" / "odd.json", odd)
    server = TensorBoard(["--logdir", logdir, "--profiler_cache_dir", folder / "cache"], folder)
    for run in server.runs():
        wait_for(lambda run=run: not server.get("table", view="summary", run=run)[1]["pending"])
    yield server
    server.stop()


def figures(tab):
    return tab.frame.get_by_role("status", name="Step time").locator("dt + dd")


@pytest.mark.parametrize("scale", ["(&|$)", "faster-network"], ids=["its own", "a usual one"])
def test_leaving_the_page_aborts_a_question_and_coming_back_asks_again(restart_tab, scale):
    tab = restart_tab("&profiler_run=job&profiler_view=kernels")
    question = re.compile(f"view=what-if-of-job.*&scale={scale}")
    tab.page.route(question, lambda _: None, times=1)  # it gets no answer
    with tab.page.expect_request(question):
        tab.go_to("What if")
    with tab.page.expect_event("requestfailed", lambda request: question.search(request.url)):
        tab.go_to("Timeline")
    tab.go_to("What if")
    expect(figures(tab)).to_have_text(["860 µs"])
    expect(tab.frame.locator(".questions .gain").first).to_be_visible()
    expect(tab.frame.get_by_role("alert")).to_have_count(0)


def test_a_page_that_is_chosen_again_while_it_loads_is_whole_without_a_poll(restart_tab):
    tab = restart_tab("&profiler_run=job&profiler_view=kernels").view("Kernels")
    for unanswered, times in (("**/runs*", None), (re.compile("view=what-if-of-job"), 1)):
        tab.page.route(unanswered, lambda _: None, times=times)
    with tab.page.expect_request(unanswered):
        tab.go_to("What if")
    tab.go_to("What if")
    expect(figures(tab)).to_have_text(["860 µs"])


def test_changes_combine_are_edited_and_come_back_with_the_url(restart_tab):
    tab = restart_tab(PAGE)
    expect(figures(tab)).to_have_text(["860 µs"])
    expect(tab.frame.locator(".limit")).to_contain_text("Data loading")
    tab.frame.get_by_role("checkbox", name="Each batch is ready").check()
    expect(figures(tab)).to_have_text(["860 µs", "360 µs", "\N{MINUS SIGN}58.1%"])
    expect(tab.frame.locator(".limit")).to_contain_text("Compute")
    picker = tab.frame.locator(".picker")
    expect(picker.locator("[aria-pressed=true]")).to_have_text("Host")  # which limits the step
    picker.get_by_role("button", name="Kernels").click()
    expect(picker.get_by_role("button", name="gemm")).to_be_visible()
    picker.get_by_role("searchbox").fill("GEMM")  # as a pattern, this would match nothing
    expect(picker).to_contain_text("All that match")
    picker.get_by_role("searchbox").press("Enter")
    expect(figures(tab).nth(1)).to_have_text("260 µs")
    factor = tab.frame.get_by_role("spinbutton", name="Factor")
    factor.fill("2")
    factor.press("Enter")
    expect(figures(tab).nth(1)).to_have_text("560 µs")
    tab.choose("On which rank", "Rank 0")
    assert tab.saved("scale") == "no-data-loading\nkernel:^gemm$=2@0"
    tab.frame.get_by_role("button", name="Remove: Each batch").click()
    expect(figures(tab)).to_have_text(["860 µs", "860 µs", "None"])
    tab.page.go_back()
    expect(figures(tab).nth(1)).to_have_text("560 µs")


def test_a_bad_change_can_be_removed_and_an_idle_one_is_no_gain_of_zero(restart_tab):
    tab = restart_tab(f"{PAGE}&profiler_scale=" + quote("kernel:(=0.5\nop:nothing=0"))
    expect(tab.frame.get_by_role("alert")).to_contain_text("regular expression")
    tab.frame.get_by_role("button", name="Remove: GPU work matching (").click()
    expect(tab.frame.locator("[data-code='all_idle']")).to_be_visible()
    expect(figures(tab)).to_have_text(["860 µs"])


def test_a_name_is_escaped(restart_tab):
    tab = restart_tab("&profiler_run=odd&profiler_view=what_if")
    tab.section("By name").get_by_role("button", name="Halve").first.click()
    expect(figures(tab).nth(1)).to_have_text("210 µs")


def test_a_key_draws_the_path_and_brings_its_ranks(restart_tab):
    tab = restart_tab("&profiler_run=job").settle()
    tab.hover("stream 7", 0.2)
    tab.press("c")
    bar = tab.frame.get_by_role("status", name="Critical path")
    expect(bar).to_contain_text("Rank 1")
    assert tab.saved("path") == "1"
    tab.saved("ranks")
    tab.settle()
    thread = tab.frame.locator(".name").filter(has_text="thread").last
    # Rank 1 loads its batch for 500 us of the 860, and then waits.
    lines = [tab.column(thread, across, -0.15)[1] for across in (0.3, 0.8)]
    assert [pixel == PATH_COLOUR for pixel in lines] == [True, False]
    tab.page.set_viewport_size({"width": 1300, "height": 450})
    wait_for(lambda: tab.plot.evaluate(_PIXELS_AT_BOTTOM, PATH_COLOUR) > 100)  # it lies below
    bar.get_by_role("button", name="Rank 1").click()
    expect(tab.frame.locator(".scroller")).not_to_have_js_property("scrollTop", 0)
    tab.page.set_viewport_size({"width": 1300, "height": 900})
    tab.press("c")
    expect(bar).to_be_hidden()


def test_a_total_leads_to_the_timeline_where_events_have_slack(restart_tab):
    tab = restart_tab(PAGE)
    row = tab.section("By name").get_by_role("row").filter(has_text="gemm")
    row.get_by_role("button", name="Show").click()
    expect(tab.fact("Slack")).to_have_text(re.compile("^None"))
    assert tab.saved("path") == "1"
    tab.restart("&profiler_run=job").settle().click("stream 7", 0.2)
    expect(tab.fact("Slack")).to_have_text("400 µs")


def test_a_row_has_its_time_on_the_jobs_path_and_asks_what_if(restart_tab):
    tab = restart_tab("&profiler_run=job&profiler_view=kernels")
    row = tab.section("Kernels").get_by_role("row").filter(has_text="gemm")
    tab.cells("Kernels", "Critical path").first.wait_for()
    expect(row.locator("td").last).to_have_text("0 ns")  # rank 0 has slack
    row.get_by_role("button", name="What if").click()
    expect(figures(tab).nth(1)).to_have_text("760 µs")


def test_the_route_gives_runs_of_pixels(server):
    first, second = (trace["id"] for trace in server.runs()["job"])
    window = {"trace": second, "start_ns": 0, "end_ns": 860_000}
    reply = server.answer("path", **window, pixels=86, traces=f"{first}:0")[1]
    assert sum(each["path_ns"] for each in reply["traces"]) == 860_000
    runs = [pair for e in reply["runs"] for pair in zip(e["start_ns"], e["end_ns"], strict=True)]
    assert sorted(runs) == [
        (0, 510_000),
        (510_000, 710_000),
        (710_000, 810_000),
        (810_000, 860_000),
    ]
    coarse = server.answer("path", **window, pixels=1)[1]
    assert {(*each["start_ns"], *each["end_ns"]) for each in coarse["runs"]} == {(0, 860_000)}
    for bad in ("x", f"{first}:1e3", f"{first}:{2**63}"):
        assert server.answer("path", **window, pixels=9, traces=bad)[0] == 400
