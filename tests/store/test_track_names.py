import tb_plugin
from tests.builder import annotation, complete, kernel, operator, write_trace


def test_markers_and_stray_python_threads_get_headings_of_their_own(tmp_path):
    events = [
        complete("Trace", "PyTorch Profiler (0)", 0, 9, {"pid": "Spans", "tid": "Profiler"}),
        {"ph": "i", "name": "Record Window End", "pid": "", "tid": "", "ts": 9},
        complete("python_function", "threading.py(1): run", 1, 5, {"pid": 0, "tid": 0}),
        kernel("gemm", 1, 2),
        operator("aten::mm", 1, 2),
    ]
    tracks = tb_plugin.open_trace(write_trace(tmp_path / "t.json", events)).tracks()
    assert [(track["process_name"], track["name"]) for track in tracks] == [
        ("GPU 0", "stream 7"),
        ("Process 100", "thread 100"),
        ("Other Python threads", "Python · thread 0"),
        ("Profiler", "Record Window End"),
        ("Profiler", "PyTorch Profiler (0)"),
    ]


def test_only_collectives_are_labelled_communication(tmp_path):
    events = [
        annotation("gloo:all_reduce", 0, 10),
        annotation("nccl:all_reduce", 10, 10),
        kernel("ncclDevKernel_AllReduce", 0, 10),
        kernel("generic", 10, 10, **{"Collective name": "allreduce"}),
        kernel("gemm", 20, 10),
    ]
    window = tb_plugin.open_trace(write_trace(tmp_path / "t.json", events)).window(0, 30_000, 30)
    assert {label["name"]: label["kind"] for label in window["labels"]} == {
        "gloo:all_reduce": "communication",
        "nccl:all_reduce": "annotation",
        "ncclDevKernel_AllReduce": "communication",
        "generic": "communication",
        "gemm": "kernel",
    }
