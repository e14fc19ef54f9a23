"""The Operators, Kernels, Diff and Plan pages."""

import pytest
from playwright.sync_api import expect

from tests.builder import write_trace
from tests.plan.synthetic import box, write_log
from tests.server import TensorBoard
from tests.totals.test_diff import steps


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    logdir, folder = tmp_path_factory.mktemp("logdir"), tmp_path_factory.mktemp("server")
    write_trace(logdir / "a/w.json", steps(1) + steps(1, gemm_us=24, first=1))
    write_trace(logdir / "b/w.json", steps(3, load_us=40))
    write_log(logdir / "plans/job.log", box(), box((1, 1, 4)))
    server = TensorBoard(["--logdir", logdir, "--profiler_cache_dir", folder / "cache"], folder)
    yield server
    server.stop()


def row(tab, title, name):
    return tab.section(title).first.get_by_role("row").filter(has_text=name).first


def test_an_operator_opens_to_its_kernels_and_leads_to_its_slowest_call(open_tab, server):
    tab = open_tab(server, "&profiler_run=a&profiler_view=operators")
    expect(tab.cells("Operators", "Device self").first).to_have_text("44 µs")
    tab.choose("Scope", "Step 0 · 100 µs")
    expect(tab.cells("Operators", "Device self").first).to_have_text("20 µs")
    tab.page.go_back()
    expect(tab.cells("Operators", "Device self").first).to_have_text("44 µs")
    row(tab, "Operators", "mm").get_by_role("button", name="Details").click()
    expect(tab.frame.locator(".detail")).to_contain_text("gemm244 µs")
    tab.frame.locator(".detail").get_by_role("button", name="Show").click()
    expect(tab.details).to_contain_text("gemm")
    expect(tab.details).to_contain_text("24 µs")


def test_kernels_have_a_histogram_and_a_filter_by_launch(open_tab, server):
    tab = open_tab(server, "&profiler_run=a&profiler_view=kernels")
    expect(tab.cells("Kernels", "Median")).to_have_text(["22 µs"])
    expect(tab.frame.locator(".histogram button")).to_have_count(2)
    tab.frame.get_by_role("button", name="By operator and launch").click()
    expect(tab.cells("Kernels", "Operator")).to_have_text(["mm"])


def test_a_diff_takes_another_run_or_another_step(open_tab, server):
    tab = open_tab(server, "&profiler_run=b&profiler_view=diff")
    expect(tab.select("Baseline run")).to_have_value("a")
    expect(tab.cells("Kernels", "Change")).to_have_text(["-2 µs"])
    expect(tab.frame.locator(".changes").last).to_contain_text("+30 µs (10 µs → 40 µs)")
    tab.choose("Baseline scope", "Step 1 · 100 µs")
    expect(tab.cells("Kernels", "Change")).to_have_text(["-4 µs"])


def test_a_run_of_plans_opens_on_its_last(open_tab, server):
    tab = open_tab(server, "&profiler_run=plans&profiler_view=")
    expect(tab.cells("Ranks", "Estimate")).to_have_text(["1 ms", "1 ms", "4 ms"])
    tab.choose("Plan", "1 of 2 · 2 ranks · job.log")
    expect(tab.cells("Ranks", "Estimate")).to_have_text(["3.5 ms", "2 ms"])
    tab.frame.locator(".rank-bars button").last.click()
    expect(tab.frame.locator(".rank-bars + div tbody tr")).to_contain_text(["ebc.b"])
