import importlib
import threading
from contextlib import closing, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.browser.conftest import find_chromium

REACHES = "(url) => fetch(url, {mode: 'no-cors'}).then(() => true, () => false)"


@contextmanager
def serving(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_peer_s_browser_reaches_one_port_only(browser, tmp_path, monkeypatch):
    """Perfetto's UI would hand the trace to a native trace processor that it found on loopback."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    flags = importlib.import_module("chromium").flags
    with serving(tmp_path) as own, serving(tmp_path) as other:
        urls = [f"http://{a}/" for a in (own, other, other.replace("127.0.0.1", "localhost"))]
        kept = browser.browser_type.launch(executable_path=find_chromium(), args=flags(own))
        with closing(kept):
            page = kept.new_page()
            page.goto(urls[0])
            assert [page.evaluate(REACHES, url) for url in urls] == [True, False, False]
