"""The panels under the timeline: about the selected event, and about the selected range."""

import re

import pytest
from playwright.sync_api import expect

from tests.builder import annotation, kernel, operator, write_trace
from tests.communication.jobs import collective, step, write_rank
from tests.reading import open_bytes, spans
from tests.server import TensorBoard
from tests.timeline.training import training_step

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("panels")
    write_trace(folder / "runs/model/w.json", training_step())
    for rank, wait in enumerate((500, 100, 300)):
        work = kernel("gemm", 100, 400 + 100 * rank)
        calls = collective(800, wait, ranks=3, Seq=1)
        write_rank(folder / "runs/job", rank, step(1, 0, 1000), work, calls)
    many = [operator(f"op {number}", 2 * number + 1, 1) for number in range(150)]
    write_trace(folder / "runs/many/w.json", [annotation(MARKUP, 0, 1000), *many])
    started = TensorBoard(["--logdir", "runs", "--profiler_cache_dir", "cache"], folder)
    yield started
    started.stop()


@pytest.fixture
def open_run(open_tab, server):
    return lambda run, state="": open_tab(server, f"&profiler_run={run}{state}").settle()


def range_of(tab):
    panel = tab.frame.get_by_role("region", name="Range")
    expect(panel).to_have_attribute("aria-busy", "false")
    return panel


def texts(panel, selector):
    return [" ".join(text.split()) for text in panel.locator(selector).all_inner_texts()]


def test_one_panel_explains_a_kernel(open_run):
    tab = open_run("model")
    tab.click("stream 7", 0.28)
    expect(tab.details.get_by_role("heading")).to_have_text("forward_gemm")
    for name, text in {
        "Launched by": "cudaLaunchKernel20 µs",
        "Launch delay": "40 µs",
        "Operator": "aten::addmm60 µs",
        "Inputs": "float[64], Half[8, 32], long[]",
        "Module": "Net_0 \u203a Linear_1",
    }.items():
        expect(tab.fact(name)).to_have_text(text)
    frames = tab.details.get_by_role("list", name="Python stack").get_by_role("listitem")
    expect(frames.first).to_have_text("forwardtorch/nn/linear.py:125")
    frames.last.get_by_role("button").click()
    expect(tab.details.get_by_role("heading")).to_have_text("main · train.py:40")


def test_a_backward_kernel_leads_to_its_forward_operator_by_keyboard(open_run):
    tab = open_run("model")
    tab.click("stream 7", 0.62)
    expect(tab.fact("Launch delay")).to_have_text("None: it began during the call")
    expect(tab.details).to_contain_text("Python stack of the forward operator")
    tab.fact("Forward").get_by_role("button").press("Enter")
    expect(tab.fact("Backward")).to_contain_text("AddmmBackward0")
    expect(tab.fact("Launched")).to_contain_text("forward_gemm")
    expect(tab.details.locator(":focus")).to_have_count(1)


def test_a_collective_names_the_last_to_arrive_and_leads_there(open_run):
    tab = open_run("job")
    tab.click("stream 20", 0.6)
    expect(tab.fact("Last to arrive")).to_have_text("Rank 1")
    expect(tab.fact("Waited").locator("p")).to_have_text(["Rank 0400 µs", "Rank 2200 µs"])
    expect(tab.details).to_contain_text("with_stack=True")
    tab.fact("Last to arrive").get_by_role("button").click()
    expect(tab.fact("Duration")).to_have_text("100 µs")


def test_a_range_has_its_totals_and_its_overlap(open_run):
    panel = range_of(tab := open_run("job", "&profiler_area=200000_900000"))
    expect(panel.get_by_role("heading")).to_have_text("700 µs from 200 µs, on all tracks")
    assert texts(panel, ".sheet tbody tr") == [
        "ProfilerStep* Annotation 1 700 µs 700 µs",
        "ncclDevKernel_Generic Communication 1 500 µs 500 µs",
        "gemm Kernel 1 300 µs 300 µs",
        "cudaLaunchKernel Runtime call 1 500 ns 500 ns",
    ]
    assert texts(panel, ".breakdown tr") == [
        "Compute only 100 µs 14.3%",
        "Compute hiding communication 200 µs 28.6%",
        "Exposed communication 300 µs 42.9%",
        "Idle 100 µs 14.3%",
    ]
    panel.get_by_role("button", name="gemm").click()
    expect(tab.fact("Duration")).to_have_text("400 µs")


def test_a_range_over_several_ranks_shows_the_chosen_one(open_run, server):
    last = server.runs()["job"][2]["id"]
    panel = range_of(tab := open_run("job", f"&profiler_area=0_900000&profiler_ranks={last}"))
    tab.choose("Of", "Rank 2")
    expect(panel.get_by_role("row", name="gemm")).to_contain_text("600 µs")
    panel.get_by_role("button", name="Kernels").click()
    expect(tab.select("Scope").locator("option:checked")).to_have_text("900 µs from 0 ns")
    assert tab.saved("trace") == last


def test_totals_sort_and_grow_and_names_stay_text(open_run):
    panel = range_of(open_run("many", "&profiler_area=0_1000000"))
    rows = panel.locator(".sheet tbody tr")
    expect(rows).to_have_count(100)
    expect(rows.first).to_have_text(re.compile(f"^{re.escape(MARKUP)}.*1 ms850 µs$"))
    panel.get_by_role("button", name="Show all 151").click()
    expect(rows).to_have_count(151)
    panel.get_by_role("button", name="Count").click()
    expect(panel.locator("[aria-sort]")).to_have_text("Count")


def test_a_range_is_downloaded_as_a_trace(open_run):
    panel = range_of(tab := open_run("model", "&profiler_area=750000_950000"))
    with tab.page.expect_download() as download:
        panel.get_by_role("link", name="Export as a Chrome trace").click()
    assert download.value.suggested_filename == "w_750000-950000ns.json"
    exported = spans(open_bytes(download.value.path().read_bytes()))
    # The file starts 120 µs before the range, at the launch of the kernel in it.
    assert exported["aten::sum"] == (0, 40)
    assert {name: span for name, span in exported.items() if span[0] >= 120} == {
        "ProfilerStep#3": (120, 200),
        "train.py(40): main": (120, 150),
        "bias_reduce": (170, 100),
    }


def test_an_empty_range_says_so(open_run):
    panel = range_of(open_run("model", "&profiler_area=1001000_1004000"))
    expect(panel).to_contain_text("No event on these tracks lies in the range.")
    expect(panel.get_by_role("link")).to_have_count(0)
