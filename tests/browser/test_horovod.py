from playwright.sync_api import expect

from tests.communication.jobs import collective, write_rank
from tests.horovod.timeline import Timeline


def test_many_tensors_start_collapsed_and_the_table_leads_to_one(tensorboard, open_tab, tmp_path):
    timeline = Timeline()
    for n in range(120):
        name, at = f"allreduce.layers.{n // 40}.w{n}", 100 * n
        timeline.negotiate(name, at, at + 10)
        timeline.operate(name, at + 20, at + 90, NCCL_ALLREDUCE=(at + 21, at + 30 + 50 * (n == 77)))
    timeline.write(tmp_path / "horovod" / "timeline.json")
    write_rank(tmp_path / "kineto", 0, collective(10, 5))
    tab = open_tab(tensorboard("--logdir", tmp_path))
    expect(tab.frame.get_by_text("allreduce.layers.1.w40 to w79")).to_be_visible()
    expect(tab.frame.get_by_text("w77", exact=True)).to_have_count(0)

    tab.view("Collectives")
    expect(tab.cells("Each tensor", "Tensor").first).to_have_text("allreduce.layers.1.w77")
    tab.section("Each tensor").get_by_role("button", name="Show").first.click()
    expect(tab.details).to_contain_text("ALLREDUCE")
    expect(tab.frame.get_by_text("w77", exact=True).first).to_be_visible()

    tab.choose("Run", "kineto")
    tab.view("Collectives")
    expect(tab.section("Each call")).to_be_visible()
    expect(tab.section("Each tensor")).to_have_count(0)
