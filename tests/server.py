"""A real `tensorboard` process on loopback."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener


def wait_for(condition, timeout_s=60):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "gave up waiting"
        time.sleep(0.05)
    return result


class TensorBoard:
    def __init__(self, flags, folder, bin_folder=None, env=None):
        self.log = folder / "tensorboard.log"
        program = (bin_folder or Path(sys.executable).parent) / "tensorboard"
        command = [program, "--host", "127.0.0.1", "--port", "0", *flags]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=env)
        try:
            self.url = wait_for(self._announced_url)
        except BaseException:
            self.stop()
            raise

    def _announced_url(self):
        assert self.process.poll() is None, self.log.read_text()
        found = re.search(r"TensorBoard \S+ at (http://\S+)", self.log.read_text())
        return found and found[1]

    def fetch(self, path):
        """The status, headers and body of a path under TensorBoard's root."""
        try:
            reply = build_opener(ProxyHandler({})).open(self.url + path, timeout=60)
        except HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.headers, reply.read()

    def get(self, route, **parameters):
        """The status and JSON of one of the plugin's routes."""
        status, _, body = self.fetch(f"data/plugin/profiler/{route}?{urlencode(parameters)}")
        return status, json.loads(body)

    def stop(self):
        self.process.terminate()
        self.process.wait()
