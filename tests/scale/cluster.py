"""A real Dask scheduler and worker processes, on loopback."""

import os
import subprocess
import sys

# `before` stands for how a machine differs from the one that runs the command.
_WORKER = """
import asyncio, sys
{before}
from distributed import Worker

async def main():
    places = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", local_directory=".")
    async with Worker(sys.argv[1], nthreads=1, dashboard=False, **places) as worker:
        print("ready", flush=True)
        await worker.finished()

asyncio.run(main())
"""
_SCHEDULER = """
import asyncio, sys
sys.modules["tb_plugin"] = None  # it does not need it
from distributed import Scheduler

async def main():  # Dask itself tries no task again, so that the command has to
    places = dict(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0")
    async with Scheduler(dashboard=False, allowed_failures=0, **places) as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()

asyncio.run(main())
"""


class Cluster:
    def __init__(self, folder):
        self._folder, self.workers = folder, []
        self.scheduler, self.address = self._start(_SCHEDULER)

    def add_worker(self, before=""):
        self.workers.append(self._start(_WORKER.format(before=before), self.address)[0])
        return self.workers[-1]

    def _start(self, code, *arguments):
        plain = {name: value for name, value in os.environ.items() if "TBTRACE" not in name}
        process = subprocess.Popen(
            [sys.executable, "-c", code, *arguments],
            cwd=self._folder,
            env=plain,
            stdout=subprocess.PIPE,
            text=True,
        )
        line = process.stdout.readline().strip()
        assert line, "it ended as it started"
        return process, line

    def stop(self):
        for process in (*self.workers, self.scheduler):
            with process:
                process.kill()
