import subprocess
import sys

from tests.builder import complete, operator
from tests.communication.jobs import collective, launched, step, write_rank

EVERY_VIEW = """
import resource, sys, tb_plugin
from tb_plugin.backend.views import PUBLIC_VIEWS
tb_plugin.report("summary", sys.argv[1])
resource.setrlimit(resource.RLIMIT_NOFILE, (30, 30))
for name, view in PUBLIC_VIEWS.items():
    if not view.reads_other_files:
        tb_plugin.report(name, sys.argv[1], baseline=sys.argv[1] if view.needs_baseline else None)
        print(name)
"""


def test_no_view_keeps_a_file_open_for_each_rank(tmp_path):
    memory = {"Bytes": 8, "Addr": 1, "Total Allocated": 8, "Device Type": 1, "Device Id": 0}
    allocation = {**complete("cpu_instant_event", "[memory]", 21, 0, **memory), "ph": "i"}
    module = complete("python_function", "nn.Module: Linear_0", 15, 20)
    for rank in range(40):
        work = [*launched("gemm", 30, 5, at=22), *collective(90, 50 - rank, ranks=40)]
        write_rank(tmp_path, rank, step(1, 10, 90), module, operator("mm", 20, 9), allocation, work)
    done = subprocess.run(
        [sys.executable, "-c", EVERY_VIEW, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert {"kernel-histogram", "memory", "stacks", "stragglers"} < set(done.stdout.split())
