import shutil

import pytest

from tests.browser.firefox import CONTROL, ENTER, ESCAPE, SHIFT, start_firefox
from tests.browser.timeline_runs import across
from tests.needs import missing

STATUS, TITLE = ".timeline > footer", "[aria-label=Details] h2"


@pytest.fixture
def firefox(tmp_path):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        missing("Firefox, on PATH")
    with start_firefox(program, tmp_path) as started:
        yield started


def test_the_main_gestures_work_in_firefox(firefox, server):
    def point(time_us):
        """On rank 0's collectives."""
        plot, name = firefox.box(".plot"), firefox.box(".name:has([title*=communication])")
        return plot["x"] + across(time_us) * plot["width"], name["y"] + 12

    firefox.open(f"{server.url}#profiler&profiler_view=timeline&profiler_run=job")
    firefox.await_text(STATUS, "2.02 ms on screen")
    (x, y), plot = point(880), firefox.box(".plot")
    pixel = f"getImageData({x - plot['x']}, {y - plot['y']}, 1, 1).data"
    assert firefox.evaluate(f"[...find('.plot').getContext('2d').{pixel}]") == [245, 154, 66, 255]

    firefox.drag(point(800), point(800))
    firefox.await_text(TITLE, "nccl")
    firefox.type(".f")
    firefox.await_text(STATUS, "600 µs on screen")
    firefox.type("0")
    firefox.await_text(STATUS, "2.02 ms on screen")
    with firefox.holding(SHIFT):
        firefox.drag(point(100), point(1000))
    firefox.await_text("[aria-label=Range]", "on 1 track")
    firefox.type(f"m{ESCAPE}")
    firefox.await_text(".mark", "µs")
    with firefox.holding(CONTROL):
        firefox.wheel(point(1000), -400)
    firefox.await_text(STATUS, "505 µs on screen")
    firefox.drag(point(1900), point(100))  # the window was 748 to 1,253 us
    firefox.type("g")
    firefox.await_text(".names", "+100 µs by clock")
    firefox.type(f"/gemm{ENTER}")
    firefox.await_text("search output", "4 of 6")
    firefox.type(f"{ESCAPE}?")
    firefox.await_text("dialog[open]", "Zoom at the pointer")

    assert firefox.errors == []
    fetched = [url for url in firefox.requests if not url.startswith("data:")]
    assert len(fetched) > 20
    assert [url for url in fetched if not url.startswith(server.url)] == []
