"""The tab, with a logdir in a bucket."""
# ruff: noqa: F401, F811 (fixtures)

from playwright.sync_api import expect

from tests.nccl import synthetic
from tests.remote.conftest import bucket, dead_endpoint, moto
from tests.remote.test_reading import SAMPLES, SLICES, big_trace


def test_each_kind_of_run_is_shown(bucket, tensorboard, open_tab):
    for run in ("cpu-ddp", "synthetic-nsys", "synthetic-torchrec"):
        bucket.put_folder(f"runs/{run}", SAMPLES / run)
    bucket.put("runs/net/a.log", synthetic.log(synthetic.ROW, program="all_reduce_perf"))
    tab = open_tab(tensorboard("--logdir", f"{bucket.url}/runs"), "&profiler_run=synthetic-nsys")
    expect(tab.status).to_contain_text("6,636 slices")
    tab.restart("&profiler_run=cpu-ddp&profiler_view=execution_trace")
    expect(tab.frame.locator(".et .notes")).to_contain_text("operators linked by id")
    tab.restart("&profiler_run=net&profiler_view=collectives")
    expect(tab.frame.get_by_role("cell", name="60 GB/s").first).to_be_visible()
    tab.restart("&profiler_run=synthetic-torchrec&profiler_view=plan")
    expect(tab.cells("Ranks", "Estimate").first).to_have_text("5.05 ms")


def test_a_read_that_is_cut_off_is_told_and_can_be_tried_again(bucket, tensorboard, open_tab):
    url = bucket.put("run/w.pt.trace.json", big_trace())
    bucket.proxy.meddle = lambda _, __, start: 10 if start > 1e6 else None
    tab = open_tab(tensorboard("--logdir", bucket.url))
    told = tab.frame.get_by_text(f"{url}: reading stopped at byte 1,310,720")
    expect(told).to_be_visible(timeout=120_000)
    bucket.proxy.meddle = lambda *_: None
    tab.frame.get_by_role("button", name="Try again").click()
    expect(tab.status).to_contain_text(f"{SLICES:,} slices")


def test_a_missing_bucket_is_told(bucket, tensorboard, open_tab):
    tab = open_tab(tensorboard("--logdir", "s3://no-such-bucket/runs"))
    expect(tab.frame.get_by_text("s3://no-such-bucket/runs: no such bucket")).to_be_visible()
    print(tab.faults)
    expect(tab.frame.locator("pre")).to_contain_text('handler("runs/my-run")')
