"""Sums up what a trace holds, while it is indexed."""

import zlib

import numpy as np

from tb_plugin.backend.model.trace import GPU_WORK, Content, Kind, TraceColumns, is_kind

_HOST_WORK = (Kind.OPERATOR, Kind.HOST_COLLECTIVE, Kind.TENSOR_PHASE, Kind.OTHER)
_COMMON_NAMES = 16


def describe_content(columns: TraceColumns) -> Content:
    events, metadata = columns.events, columns.metadata
    on_gpu = np.flatnonzero(is_kind(events.kind, GPU_WORK))
    work = on_gpu if len(on_gpu) else np.flatnonzero(is_kind(events.kind, _HOST_WORK))
    base = metadata.get("baseTimeNanoseconds")
    base_ns = base if type(base) is int and 0 <= base < 2**63 else 0
    first_ns = int(events.start_ns[work].min()) if len(work) else 0
    uses = np.bincount(columns.labels("name", work))
    common = np.argsort(-uses, kind="stable")[: min(_COMMON_NAMES, np.count_nonzero(uses))]
    export = metadata.get("exported")
    return Content(
        has_gpu_work=len(on_gpu) > 0,
        work_count=len(work),
        work_ns=int(events.duration_ns[work].sum()),
        work_start_ns=columns.facts.origin_ns - base_ns + first_ns,
        base_ns=base_ns,
        annotations=int(np.count_nonzero(events.kind == Kind.ANNOTATION)),
        common_names=[zlib.crc32(columns.strings[name].encode()) for name in common.tolist()],
        is_export=isinstance(export, dict) and "start_ns" in export,
    )
