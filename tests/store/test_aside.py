import threading
import time
from contextvars import copy_context

import pytest

from tb_plugin.backend.store.aside import Aside
from tb_plugin.backend.store.demand import CURRENT_DEMAND, Abandoned, Demand, stop_if_abandoned
from tb_plugin.backend.store.memory_cache import MemoryCache


def work_until_stopped():
    for _ in range(2000):
        stop_if_abandoned()
        time.sleep(0.01)


def test_threads_that_share_a_result_both_stop_when_their_request_is_abandoned():
    demand, results = Demand(), MemoryCache(1000)

    def request():
        CURRENT_DEMAND.set(demand)
        with Aside() as aside:
            both = [aside.start(lambda: results.get("key", work_until_stopped)) for _ in range(2)]
            threading.Timer(0.1, setattr, (demand, "is_withdrawn", True)).start()
        return [type(each.exception()) for each in both]

    assert copy_context().run(request) == [Abandoned, Abandoned]


def test_ctrl_c_stops_the_work_and_starts_no_more():
    begun, started = threading.Barrier(3), []

    def work():
        begun.wait()
        work_until_stopped()

    def interrupted():
        with Aside() as aside:
            started.extend(aside.start(each) for each in (work, work, work_until_stopped))
            begun.wait()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert all(each.cancelled() or isinstance(each.exception(), Abandoned) for each in started)
