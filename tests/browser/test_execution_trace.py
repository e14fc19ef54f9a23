"""The Execution trace view."""

import re

import networkx as nx
import pytest
from playwright.sync_api import expect

from tests.execution_traces.programs import DIAMOND, Call, group, write_both, write_et, write_kineto
from tests.server import TensorBoard

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("execution_traces")
    write_both(folder / "logs/job", DIAMOND)
    calls = [Call(f"op{number}") for number in range(700)]
    write_et(folder / "logs/far/alone/long.json", [group(MARKUP, *calls)], pid=5)
    write_kineto(folder / "logs/plain/timed.json", DIAMOND)
    flags = ["--logdir", folder / "logs", "--profiler_cache_dir", folder / "cache"]
    server = TensorBoard(flags, folder)
    yield server
    server.stop()


@pytest.fixture
def open_run(open_tab, server):
    def start(run, more="", view="execution_trace"):
        tab = open_tab(server, f"&profiler_view={view}&profiler_run={run}{more}")
        expect(tab.frame.locator(".et")).to_have_attribute("aria-busy", "false")
        return tab

    return start


def item(tab, name):
    return tab.frame.get_by_role("treeitem").filter(has=tab.frame.get_by_text(name, exact=True))


def expect_selected(tab, name):
    expect(tab.frame.get_by_role("region", name="Node").locator("h2")).to_have_text(name)
    expect(item(tab, name)).to_have_attribute("aria-selected", "true")


def test_the_tree_the_drawing_and_the_timeline_lead_to_each_other(open_run):
    tab = open_run("job")
    expect(tab.frame.locator(".et .notes")).to_contain_text("All 6 operators linked by id.")
    expect(item(tab, "aten::left").locator(".time")).to_have_text(["50 µs", "40 µs", "5 µs"])
    expect(item(tab, "aten::empty")).to_have_count(0)
    item(tab, "aten::left").click()
    tab.page.keyboard.press("ArrowRight")
    expect(item(tab, "aten::empty")).to_be_visible()
    tab.page.keyboard.press("ArrowDown")
    expect_selected(tab, "aten::empty")

    tab.frame.get_by_role("group", name="Consumers").get_by_role("button").click()
    expect_selected(tab, "aten::join")
    producers = tab.frame.get_by_role("group", name="Producers").get_by_role("button")
    expect(producers).to_have_text(["aten::left[4] · 5 µs", "aten::right[6] · 300 µs"])

    for button, name in (("Show on the timeline", "aten::join"), ("kernel of", "kernel of")):
        tab.frame.get_by_role("region", name="Node").get_by_role("button", name=button).click()
        expect(tab.details.locator("h2")).to_contain_text(name)
        tab.details.get_by_role("button", name="Node 8").click()
        expect_selected(tab, "aten::join")
    assert "profiler_node=8" in tab.page.url


def test_the_longest_path_follows_its_measure_and_the_graph_downloads(open_run):
    tab = open_run("job")
    path = tab.frame.locator(".et-path")
    expect(path).to_contain_text("takes 305 µs on the device")
    path.locator(".et-strip").get_by_title(re.compile("aten::right")).click()
    expect_selected(tab, "aten::right")
    tab.choose("By", "Host time")
    expect(path).to_contain_text("takes 90 µs on the host")
    totals = tab.section("By operator and shape").last.locator("tbody tr").first.locator("td")
    expect(totals).to_contain_text(["aten::right", "1", "20 µs", "300 µs", "float", "[2]"])
    with tab.page.expect_download() as download:
        path.get_by_role("button", name="GraphML").click()
    assert nx.read_graphml(download.value.path()).graph["measure"] == "host"


def test_an_execution_trace_alone_opens_pages_and_searches(open_run):
    tab = open_run("far/alone", "&profiler_node=504", view="")
    expect_selected(tab, "op500")
    expect(item(tab, "op500")).to_be_in_viewport()
    expect(item(tab, MARKUP)).to_have_count(1)
    expect(item(tab, "op399")).to_have_count(0)
    tab.frame.get_by_role("button", name="Show 200 of 400 earlier").click()
    expect(item(tab, "op399")).to_have_count(1)
    tab.frame.get_by_role("searchbox", name="Search nodes").fill("op69")
    expect(tab.frame.get_by_role("treeitem")).to_have_count(11)
    item(tab, "op699").click()
    expect_selected(tab, "op699")
    tab.frame.get_by_role("searchbox", name="Search nodes").fill("")
    expect(item(tab, MARKUP)).to_have_count(1)
    expect(item(tab, "op699")).to_be_in_viewport()


def test_a_run_without_one_says_how_to_record_it_and_can_borrow_one(open_run):
    tab = open_run("plain")
    expect(tab.frame.locator(".et")).to_contain_text("tb_plugin.record.profile")
    tab.choose("Execution trace", "job/host.json")
    expect(item(tab, "aten::right")).to_contain_text("300 µs")
    tab.choose("Execution trace", "far/alone/long.json")
    expect(tab.frame.locator(".et .warning")).to_contain_text("cannot be linked")
    expect(item(tab, MARKUP)).to_be_visible()
