"""A real `tensorboard` process on loopback."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener


def wait_for(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "gave up waiting"
        time.sleep(0.05)
    return result


class TensorBoard:
    def __init__(self, flags, folder, bin_folder=None, cwd=None, **options):
        self.log = folder / "tensorboard.log"
        program = (bin_folder or Path(sys.executable).parent) / "tensorboard"
        command = [program, "--host", "127.0.0.1", "--port", "0", *flags]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=cwd or folder, stdout=log, stderr=log, **options
            )
        try:
            self.url = wait_for(self._announced_url)
        except BaseException:
            self.stop()
            raise

    def _announced_url(self):
        assert self.process.poll() is None, self.log.read_text()
        found = re.search(r"TensorBoard \S+ at (http://\S+)", self.log.read_text())
        return found and found[1]

    def fetch(self, path, headers=None):
        """The status, headers and body of a path under TensorBoard's root."""
        request = Request(self.url + path, headers=headers or {})
        try:
            reply = build_opener(ProxyHandler({})).open(request, timeout=60)
        except HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.headers, reply.read()

    def get(self, route, **parameters):
        """The status and JSON of one of the plugin's routes."""
        status, _, body = self.fetch(f"data/plugin/profiler/{route}?{urlencode(parameters)}")
        return status, json.loads(body)

    def answer(self, route, **parameters):
        """Like `get`, but asks until the trace is no longer being indexed."""
        return wait_for(lambda: (reply := self.get(route, **parameters))[0] != 202 and reply)

    def runs(self):
        """Each run's traces, by its name, once the logdir has been scanned."""
        listing = wait_for(lambda: not (body := self.get("runs")[1])["scanning"] and body)
        return {run["name"]: run["traces"] for run in listing["runs"]}

    def plugins(self):
        return json.loads(self.fetch("data/plugins_listing")[2])

    def stop(self):
        self.process.terminate()
        self.process.wait()
