"""Jobs that take a user from page to page, and back."""

import re

import pytest
from playwright.sync_api import expect

from tb_plugin.backend.model.text_search import short_name
from tests.browser.timeline_runs import STREAM, across, start_timeline_server
from tests.builder import kernel
from tests.communication.jobs import collective, write_rank
from tests.server import wait_for
from tests.timeline.test_text_search import NAMES


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("daily-use")


@pytest.fixture(scope="module")
def server(folder):
    started = start_timeline_server(folder)
    yield started
    started.stop()


def test_pages_without_data_have_no_tab_but_still_open(restart_tab):
    tab = restart_tab("&profiler_run=model&profiler_view=summary")
    tabs = tab.frame.get_by_role("navigation", name="Views")
    costs = tabs.get_by_role("group", name="What takes time and memory?").get_by_role("button")
    expect(costs).to_have_text(["Operators", "Kernels", "Roofline", "Modules", "Memory"])
    expect(tabs.get_by_role("button", name="Stragglers")).to_have_count(0)
    tab.choose("Run", "job")
    tabs.get_by_role("button", name="Stragglers").click()
    expect(costs).not_to_contain_text(["Memory"])
    tab.choose("More views", "Memory")
    expect(tab.note("no_memory")).to_be_visible()
    tab = restart_tab("&profiler_run=job&profiler_view=memory")
    expect(tab.note("no_memory")).to_be_visible()
    expect(tabs.locator("[aria-current=true]")).to_have_text("Memory")


def test_a_link_keeps_a_tables_variant_order_and_filter(restart_tab):
    tab = restart_tab("&profiler_run=model&profiler_view=kernels")
    tab.frame.get_by_role("button", name="By operator and launch").click()
    expect(tab.cells("Kernels", "Operator")).not_to_have_count(0)
    tab.section("Kernels").get_by_role("button", name="Name", exact=True).click()
    assert tab.saved("table.kernels.sort") == "name"
    state = tab.page.url.split("#profiler")[1]
    tab = restart_tab(f"{state}&profiler_table.kernels.filter=gemm")
    expect(tab.cells("Kernels", "Name")).to_have_text(["backward_gemm", "forward_gemm"])
    expect(tab.cells("Kernels", "Operator")).to_have_count(2)
    tab.section("Kernels").get_by_role("searchbox").fill("needle")
    expect(tab.cells("Kernels", "Name")).to_have_count(3)
    assert tab.saved("table.kernels.filter") == "needle"
    tab = restart_tab(state.replace("sort=name", "sort=gone"))
    expect(tab.cells("Kernels", "Name").first).to_have_text("hay")


def test_the_timeline_is_as_it_was_left(restart_tab, server):
    tab = restart_tab("&profiler_run=model&profiler_window=0_1000000").settle()
    # In one task, so that the zoom cannot have been saved by its timer.
    tab.plot.evaluate("""(plot) => {
      const {left, top} = plot.getBoundingClientRect();
      const wheel = {deltaY: -200, ctrlKey: true, bubbles: true, clientX: left, clientY: top + 9};
      plot.dispatchEvent(new WheelEvent("wheel", wheel));
      [...document.querySelectorAll("nav button")].find((b) => b.textContent === "Summary").click();
    }""")
    tab.page.go_back()
    expect(tab.status).to_contain_text("500 µs on screen")

    first, late, _ = (trace["id"] for trace in server.runs()["job"])
    tab = restart_tab(f"&profiler_run=job&profiler_area=200000_900000&profiler_ranks={late}")
    tab.choose("Of", "Rank 1")
    tab.range.get_by_role("button", name="Kernels").click()
    tab.go_to("Timeline")
    expect(tab.status).to_contain_text("in 2 ranks")
    expect(tab.range.get_by_role("heading")).to_contain_text("700 µs from")
    assert (tab.saved("ranks"), tab.saved("area")) == (first, "100000_800000")


def test_a_scoped_page_has_the_panels_figures_beside_its_own(restart_tab):
    trace = restart_tab("&profiler_run=model").saved("trace")
    area = f"&profiler_area=300000_1100000&profiler_area_tracks={trace}.0-t7"
    tab = restart_tab(f"&profiler_run=model{area}")
    expect(tab.range.locator(".sheet tbody tr")).to_have_count(3)
    in_panel = tab.range.locator(".sheet tbody tr").all_text_contents()
    assert "forward_gemmKernel150 µs50 µs" in in_panel  # it began 100 µs before the range
    tab.page.set_viewport_size({"width": 700, "height": 900})
    expect(link := tab.range.get_by_role("button", name="Kernels")).to_be_in_viewport()
    expect(tab.range.get_by_role("button", name="Inference")).to_have_count(0)  # it has no data
    assert link.bounding_box()["y"] < tab.range.locator(".sheet").bounding_box()["y"]
    link.click()
    tab.page.set_viewport_size({"width": 1300, "height": 900})
    within = tab.section("Within the range, on the 1 track that you selected")
    expect(within.locator("tbody tr")).to_have_text(in_panel)
    expect(tab.cells("Kernels", "Name")).to_have_text(["backward_gemm", "bias_reduce", "hay"])


@pytest.mark.parametrize("asked", [r"/range\?", "view=step-list", "view=phase-list"])
def test_leaving_a_scoped_page_aborts_its_requests_and_coming_back_asks_again(restart_tab, asked):
    tab = restart_tab("&profiler_run=model&profiler_view=summary&profiler_range=300000-1100000")
    tab.page.route(unanswered := re.compile(asked), lambda _: None, times=1)
    with tab.page.expect_request(unanswered):
        tab.go_to("Kernels")
    with tab.page.expect_event("requestfailed", lambda request: unanswered.search(request.url)):
        tab.go_to("Timeline")
    tab.go_to("Kernels")
    expect(tab.section("Within the range, on all tracks")).to_contain_text("forward_gemm")
    expect(tab.select("Scope")).to_contain_text("Step")


def test_a_diff_keeps_its_sides_after_a_look_at_the_baseline(restart_tab):
    baseline = "&profiler_baseline_run=job&profiler_baseline_step=9"
    tab = restart_tab(f"&profiler_run=model&profiler_view=diff&profiler_step=3{baseline}")
    expect(tab.select("Baseline scope").locator("option")).to_have_count(3)
    expect(tab.select("Baseline scope")).to_have_value("9")
    expect(tab.frame.locator(".page > .notes")).to_contain_text("In the baseline, the step must be")
    tab.choose("Baseline scope", "Whole trace")
    compared = tab.note("compared").text_content()
    tab.section("Kernels").get_by_role("row", name="nccl").get_by_text("Show").click()
    expect(tab.select("Run")).to_have_value("job")
    expect(tab.view("Diff").note("compared")).to_have_text(compared)
    with tab.page.expect_download() as download:
        tab.section("Kernels").get_by_role("link", name="Download CSV").click()
    assert download.value.suggested_filename == "diff-kernels.csv"


def test_an_export_opens_on_its_window(restart_tab, server, folder):
    tab = restart_tab("&profiler_run=model&profiler_area=830000_880000")
    export = tab.range.get_by_role("link", name="Export as a Chrome trace")
    with tab.page.expect_download() as download:
        export.click()
    download.value.save_as(folder / "runs/window/w.json")
    tab.page.route("**/export?*", lambda route: route.abort())
    export.click()
    expect(tab.range.get_by_role("alert")).to_have_text("TensorBoard does not answer.")
    wait_for(lambda: "window" in server.runs())
    tab = restart_tab("&profiler_run=window").settle()
    expect(tab.status).to_contain_text(re.compile("5[12].* µs on screen · an export"))
    tab.click(STREAM, 0.5)
    expect(tab.fact("Duration")).to_have_text("100 µs (cut to 50 µs in this export)")
    expect(tab.view("Overview").note("mean_step")).to_contain_text("50 µs")


def test_search_and_find_take_the_text_on_screen(restart_tab):
    tab = restart_tab("&profiler_run=model").settle()
    for kind in ("kernel", "python_frame", "operator"):
        shown = tab.run_module("base/format.js", f"m => {NAMES}.map(n => m.shortName(n, '{kind}'))")
        assert shown == [short_name(name, kind) for name in NAMES]
    tab.frame.get_by_role("searchbox", name="Search events").fill("main · train.py:40 ")
    expect(hits := tab.frame.locator("search output")).to_have_text("1 hit")
    tab.press("Enter")
    expect(hits).to_have_text("1 of 1")
    tab.click(STREAM, across(300))
    expect(hits).to_have_text("1 hit")
    tab.view("Modules").frame.get_by_role("searchbox", name="Find").fill("linear")
    tab.saved("flame_find")
    tab.select("Scope").select_option("3")
    expect(tab.frame.get_by_role("searchbox", name="Find")).to_have_value("linear")
    expect(tab.frame.locator(".page header output")).to_contain_text("of all")


def test_an_open_collective_follows_the_ranks_that_come_and_go(restart_tab, server, folder):
    def add_rank(rank, duration_us):
        events = [kernel("gemm", 0, 10), *collective(900, duration_us, ranks=3, Seq=0)]
        return write_rank(folder / "runs/growing", rank, events)

    add_rank(0, 500), add_rank(1, 300)
    wait_for(lambda: len(server.runs().get("growing", [])) == 2)
    tab = restart_tab("&profiler_run=growing").settle()
    tab.frame.get_by_role("searchbox", name="Search events").fill("ncclDevKernel")
    tab.press("Enter")
    expect(tab.fact("Last to arrive")).to_contain_text("Rank 1")
    added = add_rank(2, 100)
    expect(tab.fact("Last to arrive")).to_contain_text("Rank 2")
    added.unlink()
    expect(tab.fact("Last to arrive")).to_contain_text("Rank 1")


def test_memory_from_before_the_trace_is_explained(restart_tab):
    tab = restart_tab("&profiler_run=model&profiler_view=memory")
    tab.frame.get_by_role("button", name="Peak by operator").click()
    earlier = tab.section("Allocations").get_by_role("row", name="(before the trace)")
    earlier.get_by_role("button", name="Details").click()
    expect(tab.frame.locator("tr.detail")).to_contain_text("before recording began")
