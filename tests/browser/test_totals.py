"""The Operators, Kernels, Diff and Plan pages."""

import re

import pytest
from playwright.sync_api import expect

from tests.builder import annotation, operator, write_trace
from tests.plan.synthetic import box, write_log
from tests.server import TensorBoard
from tests.totals.test_diff import steps


def steps_of(lengths_us):
    events, start_us = [], 0
    for step, length_us in enumerate(lengths_us):
        events.append(annotation(f"ProfilerStep#{step}", start_us, length_us))
        events.append(operator("aten::mm", start_us, length_us - 1))
        start_us += length_us
    return events


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    logdir, folder = tmp_path_factory.mktemp("logdir"), tmp_path_factory.mktemp("server")
    write_trace(logdir / "a/w.json", steps(1) + steps(1, gemm_us=24, first=1))
    write_trace(logdir / "b/w.json", steps(3, load_us=40))
    write_log(logdir / "plans/job.log", box(), box((1, 1, 4)))
    write_trace(logdir / "c/w0.json", steps(3), rank=0)
    write_trace(logdir / "c/w1.json", steps(1, gemm_us=24), rank=1)
    write_trace(logdir / "slow/w.json", steps_of([1000, 1000, 5000, 1000, 1000]))
    server = TensorBoard(["--logdir", logdir, "--profiler_cache_dir", folder / "cache"], folder)
    yield server
    server.stop()


def row(tab, title, name):
    return tab.section(title).first.get_by_role("row").filter(has_text=name).first


def test_an_operator_opens_to_its_kernels_and_leads_to_its_slowest_call(restart_tab):
    tab = restart_tab("&profiler_run=a&profiler_view=operators")
    expect(tab.cells("Operators", "GPU self").first).to_have_text("44 µs")
    tab.choose("Scope", "Step 0 · 100 µs")
    expect(tab.cells("Operators", "GPU self").first).to_have_text("20 µs")
    tab.page.go_back()
    expect(tab.cells("Operators", "GPU self").first).to_have_text("44 µs")
    row(tab, "Operators", "mm").get_by_role("button", name="Details").click()
    expect(tab.frame.locator(".detail")).to_contain_text("gemm244 µs")
    tab.frame.locator(".detail").get_by_role("button", name="Show").click()
    expect(tab.details).to_contain_text("gemm")
    expect(tab.details).to_contain_text("24 µs")


def test_kernels_have_a_histogram_and_a_filter_by_launch(restart_tab):
    tab = restart_tab("&profiler_run=a&profiler_view=kernels")
    expect(tab.cells("Kernels", "Median")).to_have_text(["22 µs"])
    expect(tab.frame.locator(".histogram button")).to_have_count(2)
    tab.frame.get_by_role("button", name="By operator and launch").click()
    expect(tab.cells("Kernels", "Operator")).to_have_text(["mm"])


def test_a_diff_takes_another_run_or_another_step(restart_tab):
    tab = restart_tab("&profiler_run=b&profiler_view=diff")
    expect(tab.select("Baseline run")).to_have_value("a")
    expect(tab.cells("Kernels", "Change")).to_have_text(["\N{MINUS SIGN}2 µs"])
    expect(tab.frame.locator(".changes").last).to_contain_text("+30 µs (10 µs → 40 µs)")
    tab.choose("Baseline scope", "Step 1 · 100 µs")
    expect(tab.cells("Kernels", "Change")).to_have_text(["\N{MINUS SIGN}4 µs"])


def test_a_run_of_plans_opens_on_its_last(restart_tab):
    tab = restart_tab("&profiler_run=plans&profiler_view=")
    expect(tab.cells("Ranks", "Estimate")).to_have_text(["1 ms", "1 ms", "4 ms"])
    tab.choose("Plan", "1 of 2 · 2 ranks · job.log")
    expect(tab.cells("Ranks", "Estimate")).to_have_text(["3.5 ms", "2 ms"])
    tab.frame.locator(".rank-bars button").last.click()
    expect(tab.frame.locator(".rank-bars + div tbody tr")).to_contain_text(["ebc.b"])


def test_a_step_that_the_new_worker_lacks_has_a_way_out(restart_tab):
    tab = restart_tab("&profiler_run=c&profiler_view=kernels&profiler_step=2")
    expect(tab.cells("Kernels", "Calls")).to_have_text(["1"])
    tab.choose("Worker", "Rank 1 · w1")
    expect(tab.frame.locator(".notes")).to_contain_text("nothing to show for step 2")
    tab.frame.get_by_role("button", name="Clear the filter").click()
    expect(tab.cells("Kernels", "Total")).to_have_text(["24 µs"])


def test_the_arrow_keys_go_from_step_to_step(restart_tab):
    tab = restart_tab("&profiler_run=c&profiler_view=kernels")
    expect(tab.cells("Kernels", "Calls")).to_have_text(["3"])
    tab.select("Scope").focus()
    for step in "012":
        tab.page.keyboard.press("ArrowDown")
        expect(tab.frame.locator(".page")).to_have_attribute("aria-busy", "false")
        assert tab.saved("step") == step


def test_a_table_keeps_its_rows_and_order_for_another_worker_but_not_another_run(restart_tab):
    tab = restart_tab("&profiler_run=c&profiler_view=kernels")
    by_launch = tab.frame.get_by_role("button", name="By operator and launch")
    by_launch.click()
    expect(tab.cells("Kernels", "Operator")).to_have_text(["mm"])
    tab.frame.get_by_role("button", name="Median").click()
    tab.choose("Worker", "Rank 1 · w1")
    expect(tab.cells("Kernels", "Total")).to_have_text(["24 µs"])
    expect(by_launch).to_have_attribute("aria-pressed", "true")
    expect(tab.frame.locator("th[aria-sort]")).to_have_text("Median")
    tab.choose("Run", "a")
    expect(by_launch).to_have_attribute("aria-pressed", "false")


def test_a_run_opens_on_a_view_that_it_can_fill(restart_tab):
    tab = restart_tab("&profiler_run=nowhere&profiler_view=kernels")
    expect(tab.frame.get_by_role("heading")).to_have_text("This run is not in the logdir")
    tab.choose("Run", "plans")
    expect(tab.cells("Ranks", "Estimate")).to_have_count(3)
    tab.go_to("Kernels")
    tab.frame.get_by_role("button", name="Go to Plan").click()
    tab.choose("Run", "a")
    expect(tab.frame.locator("nav [aria-current=true]")).to_have_text("Overview")


def test_a_run_of_nccl_tests_opens_on_its_curves(open_tab, tensorboard, real_data):
    tab = open_tab(tensorboard("--logdir", real_data / "nccl-tests"), "&profiler_view=")
    expect(tab.frame.locator(".bandwidth polyline").first).to_be_attached()


def test_an_outlier_is_compared_with_the_median_step(restart_tab):
    tab = restart_tab("&profiler_run=slow&profiler_view=overview")
    tab.frame.get_by_role("button", name="More in Diff").click()
    expect(tab.note("compared")).to_contain_text("step 2")
    expect(tab.note("verdict")).to_contain_text(" 1 ms")


def test_a_large_change_is_written_out(restart_tab):
    tab = restart_tab("&profiler_run=slow&profiler_view=diff&profiler_baseline_run=b")
    expect(tab.note("verdict")).to_contain_text(re.compile(r"1\.8 ms.*1,700%"))


def test_a_warning_is_highlighted_and_is_not_the_headline(restart_tab):
    notes = [
        {"code": "cut", "severity": "warning", "text": "a: warning: <b>Cut</b>"},
        {"code": "verdict", "severity": "info", "text": "Fine."},
    ]
    tab = restart_tab()
    tab.page.route(
        "**/table?*", lambda route: route.fulfill(json=route.fetch().json() | {"notes": notes})
    )
    tab.view("Summary")
    expect(tab.note("cut")).to_have_text("a: <b>Cut</b>")
    expect(tab.note("cut")).to_have_css("background-color", "rgb(255, 245, 217)")
    expect(tab.note("verdict")).to_have_css("background-color", "rgba(0, 0, 0, 0)")
    expect(tab.note("verdict")).to_have_css("font-size", "15px")
