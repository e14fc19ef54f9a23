"""Drives a stock Firefox, which Playwright cannot, by WebDriver BiDi."""

import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from tests.server import wait_for

CONTROL, SHIFT, ENTER, ESCAPE = "\ue009", "\ue008", "\ue007", "\ue00c"

_QUIET = {
    "network.dns.disabled": True,  # so it reaches nothing but the address that it is given
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
}


@contextmanager
def start_firefox(program, folder):
    prefs = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in _QUIET.items())
    (folder / "user.js").write_text("".join(prefs))
    log = folder / "firefox.log"
    flags = ["--headless", "--no-remote", "--profile", folder, "--remote-debugging-port", "0"]
    with log.open("w") as output, subprocess.Popen([program, *flags], stderr=output) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"listening on (ws://\S+)\s", log.read_text())

        try:
            url = wait_for(address, timeout_s=120)[1]
            with connect(f"{url}/session", proxy=None, max_size=None) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()
        self.errors, self.requests = [], []
        self._ask("session.new", capabilities={})
        self._ask("session.subscribe", events=["log.entryAdded", "network.beforeRequestSent"])
        self._page = self._ask("browsingContext.getTree")["contexts"][0]["context"]
        size = {"width": 1300, "height": 900}
        self._ask("browsingContext.setViewport", context=self._page, viewport=size)

    def open(self, url):
        self._ask("browsingContext.navigate", context=self._page, url=url, wait="complete")

    def evaluate(self, expression):
        """`find` looks in the plugin's iframe, and gives a missing element as undefined."""
        script = f"""(() => {{
          const frame = document.querySelector("iframe");
          const find = (selector) => frame?.contentDocument.querySelector(selector) ?? undefined;
          return JSON.stringify(({expression}) ?? null);
        }})()"""
        target = {"context": self._page}
        reply = self._ask("script.evaluate", expression=script, target=target, awaitPromise=False)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"]["value"])

    def await_text(self, selector, text):
        wait_for(lambda: text in (self.evaluate(f"find({selector!r})?.textContent") or ""))
        wait_for(lambda: self.evaluate("find('.timeline').ariaBusy") == "false")

    def box(self, selector):
        """In the page's coordinates."""
        frame = self.evaluate("frame.getBoundingClientRect()")
        box = self.evaluate(f"find({selector!r}).getBoundingClientRect()")
        return box | {"x": box["x"] + frame["x"], "y": box["y"] + frame["y"]}

    def type(self, keys):
        strokes = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        self._act("key", strokes)

    @contextmanager
    def holding(self, key):
        self._act("key", [{"type": "keyDown", "value": key}])
        yield
        self._act("key", [{"type": "keyUp", "value": key}])

    def drag(self, start, end):
        """A click, if they are the same."""
        there, away = (
            {"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in (start, end)
        )
        down, up = ({"type": way, "button": 0} for way in ("pointerDown", "pointerUp"))
        self._act("pointer", [there, down, away, up])

    def wheel(self, point, down_px):
        x, y = map(round, point)
        self._act("wheel", [{"type": "scroll", "x": x, "y": y, "deltaX": 0, "deltaY": down_px}])

    def _act(self, device, actions):
        source = {"type": device, "id": device, "actions": actions}
        self._ask("input.performActions", context=self._page, actions=[source])

    def _ask(self, method, **parameters):
        self._socket.send(
            json.dumps({"id": next(self._ids), "method": method, "params": parameters})
        )
        while (message := json.loads(self._socket.recv(timeout=120)))["type"] == "event":
            event = message["params"]
            if "request" in event:
                self.requests.append(event["request"]["url"])
            elif event["level"] == "error":
                self.errors.append(event["text"])
        assert message["type"] == "success", message
        return message["result"]
