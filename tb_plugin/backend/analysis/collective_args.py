"""What a collective is, from the names and args of its kernel and of the operators above that."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tb_plugin.backend.model.args import FUSED_TENSORS, MESSAGE_BYTES, TENSOR_NAMES
from tb_plugin.backend.model.collective_types import POINT_TO_POINT
from tb_plugin.backend.model.communication import BACKEND_CALL, C10D_LAYER

# The first that matches wins. Spelt as nccl-tests spells them.
_TYPES = [
    (kind, re.compile(pattern, re.IGNORECASE))
    for kind, pattern in (
        ("barrier", r"all_reduce_barrier$"),
        ("reduce_scatter", r"reduce_?scatter"),
        ("all_reduce", r"all_?reduce|cross_device_reduce"),
        ("all_gather", r"all_?gather"),
        ("alltoall", r"all_?(to|2)_?all|(deep_ep|dpsk::ep::|moe_?a2a).*(dispatch|combine)"),
        ("broadcast", r"broadcast|bcast"),
        ("barrier", r"barrier"),
        ("sendrecv", r"send_?recv"),
        ("send", r"(^|:|^nccl)i?send"),
        ("recv", r"(^|:|^nccl)i?recv"),
        ("reduce", r"(^|:|^nccl|Kernel_)_?reduce"),
        ("gather", r"(^|:|^nccl)gather"),
        ("scatter", r"(^|:|^nccl)scatter"),
    )
]
# Each dtype's size, and its spellings in `dtype` and `Input type`.
_DTYPES = {
    "float64": (8, "double"),
    "float32": (4, "float"),
    "float16": (2, "half"),
    "bfloat16": (2, "bfloat16"),
    "int64": (8, "long,long int,long long"),
    "int32": (4, "int"),
    "int16": (2, "short,short int"),
    "int8": (1, "char,signed char"),
    "uint64": (8, "uint64,long unsigned int,unsigned long"),
    "uint32": (4, "uint32,unsigned int"),
    "uint16": (2, "uint16,short unsigned int,unsigned short"),
    "uint8": (1, "byte,unsigned char"),
    "bool": (1, "bool"),
    "complex64": (8, "complexfloat,complex<float>"),
    "complex128": (16, "complexdouble,complex<double>"),
    "complex32": (4, "complexhalf,complex<c10::half>"),
    # Types of under 8 bits take a byte for each element, which may pack several values.
    "float4_e2m1fn_x2": (1, "float4_e2m1fn_x2"),
    **{f"int{bits}": (1, f"int{bits},dummy_int1_7_t<{bits}>") for bits in range(1, 8)},
    **{f"uint{bits}": (1, f"uint{bits},dummy_uint1_7_t<{bits}>") for bits in range(1, 8)},
    **{name: (1, name) for name in ("quint4x2", "quint2x4", "qint8", "quint8")},
    **{name: (1, name) for name in ("bits4x2", "bits2x4", "bits1x8", "bits8")},
    "bits16": (2, "bits16"),
    "qint32": (4, "qint32"),
}
_DTYPE_OF_SPELLING = {
    spelling: (name, size_bytes)
    for name, (size_bytes, spellings) in _DTYPES.items()
    for spelling in spellings.split(",")
}
BATCH = re.compile(rf"{BACKEND_CALL.pattern}coalesced$")
# With NCCL's own ranges, such as ncclGroupEnd.
PLUMBING = re.compile(rf"{C10D_LAYER.pattern}|^nccl(?!Dev|Kernel)[A-Z]\w+$")
_STEP = "ProfilerStep#"
_PEER_KEYS = {"send": "Dst Rank", "recv": "Src Rank"}
_KEYS = frozenset(
    {
        *("Collective name", "In msg nelems", "Out msg nelems", "dtype", "Seq"),
        *("Process Group Name", "Process Group ID", "Process Group Ranks", "Group size"),
        *("Src Rank", "Dst Rank", "Input Dims", "Input type"),
        *(*MESSAGE_BYTES.keys, *TENSOR_NAMES.keys, *FUSED_TENSORS.keys),
    }
)


class CollectiveEvent(NamedTuple):
    """A collective's event, or an operator above it."""

    name: str
    args: dict[str, Any]
    communicates: bool  # by its name

    def key(self) -> str:
        """Equal for sources that `describe` cannot tell apart."""
        if not self.args:
            is_step = self.name.startswith(_STEP) and not self.communicates
            return _STEP if is_step else self.name
        return f"{self.name}{[item for item in self.args.items() if item[0] != 'Seq']}"


class CollectiveInfo(NamedTuple):
    """What kind of collective a call is. Many calls share one."""

    name: str
    operator: str | None
    stream: str | None  # None on the CPU
    in_graph: bool
    collective: str | None
    group: str | None
    members: str | None  # as the trace writes them, which shortens long lists
    ranks: int | None
    dtype: str | None
    bytes: int | None  # the whole buffer, as nccl-tests counts it
    peer: int | None
    tensors: str | None = None  # their names, where the trace gives them
    fused: int | None = None  # how many tensors, where a coordinator timed it for the whole job
    is_request: bool = False  # timed from its enqueue, so it overlaps others and its own kernel
    may_be_subgroup: bool = False  # it names no group, and the job has groups of only some ranks

    @property
    def on_cpu(self) -> bool:
        return self.stream is None

    @property
    def timed(self) -> str | None:
        """How its timing differs from a transfer's, if it does."""
        return "from enqueue" if self.is_request else None


def relevant_args(args: dict[str, Any]) -> dict[str, Any]:
    """Only the args that `describe` and `seq_of` read."""
    return {key: value for key, value in args.items() if key in _KEYS}


def is_complete(args: dict[str, Any]) -> bool:
    """Whether the operators above a kernel with these args have nothing to add."""
    return "Collective name" in args and _count(args.get("In msg nelems")) is not None


def seq_of(chain: Sequence[CollectiveEvent]) -> int | None:
    return next((_count(source.args["Seq"]) for source in chain if "Seq" in source.args), None)


class JobGroups(NamedTuple):
    """What a trace's header says of the job's process groups."""

    args: dict[str, Any]  # those that hold for every collective, where there is one group
    has_subgroups: bool


def describe(
    chain: Sequence[CollectiveEvent], groups: JobGroups, stream: str | None, in_graph: bool
) -> CollectiveInfo:
    """`chain` is the event and then the operators above it, from the innermost."""
    own, *above = chain
    sources = [own, *(source for source in above if source.communicates)]
    args = dict(groups.args)
    for source in reversed(sources):
        args.update(source.args)
    calls = [source for source in sources if BACKEND_CALL.match(source.name)]
    layers = [source for source in sources if PLUMBING.match(source.name)]
    # A kernel's name comes late: NCCL runs an all-to-all as SendRecv, and RCCL names nothing.
    names = [args.get("Collective name"), *(source.name for source in (*calls, *layers, *sources))]
    collective = next(filter(None, map(type_of, names)), None)
    if any(type_of(layer.name) == "barrier" for layer in layers):  # NCCL runs it as an all-reduce
        collective = "barrier"
    elif collective is None and any(BATCH.match(call.name) for call in calls):
        collective = "sendrecv"
    ranks = _count(args.get("Group size")) or None
    dtype, item_bytes = _dtype(args.get("dtype"))
    elements = max(_count(args.get(f"{side} msg nelems")) or 0 for side in ("In", "Out"))
    if not elements or not item_bytes:
        elements, spelling = _from_shapes(collective, ranks, calls, sources)
        dtype, item_bytes = _dtype(spelling) if spelling else (dtype, item_bytes)
    size_bytes = _count(args.get(MESSAGE_BYTES.keys[0])) or elements * item_bytes
    if collective == "barrier":
        dtype, size_bytes = None, 0
    group = _text(args.get("Process Group Name", args.get("Process Group ID")))
    members = _text(args.get("Process Group Ranks"))
    return CollectiveInfo(
        name=own.name,
        operator=_caller([source.name for source in above]),
        stream=stream,
        in_graph=in_graph,
        collective=collective,
        group=group,
        members=members,
        ranks=ranks,
        dtype=dtype,
        bytes=size_bytes if 0 < size_bytes < 2**63 else None,
        peer=_count(args.get(_PEER_KEYS.get(collective or "", ""))),
        tensors=_text(args.get(TENSOR_NAMES.keys[0])),
        fused=_count(args.get(FUSED_TENSORS.keys[0])),
        may_be_subgroup=groups.has_subgroups and not (group or members or ranks),
    )


def join_batch(parts: list[CollectiveInfo]) -> list[CollectiveInfo]:
    """A batch's calls: one for each send and receive, or else one for all its collectives."""
    if len(parts) == 1 or all(part.collective in POINT_TO_POINT for part in parts):
        return parts
    first, sizes = parts[0], [part.bytes or 0 for part in parts]
    return [
        first._replace(
            collective=first.collective if len({p.collective for p in parts}) == 1 else None,
            dtype=first.dtype if len({part.dtype for part in parts}) == 1 else None,
            bytes=sum(sizes) if all(sizes) and sum(sizes) < 2**63 else None,
            peer=None,
        )
    ]


def find_groups(metadata: dict[str, Any]) -> JobGroups:
    match metadata.get("distributedInfo"):
        case {"pg_count": 1, "pg_config": [{"pg_name": name, "pg_size": size}]}:
            return JobGroups({"Process Group Name": name, "Group size": size}, False)
        case {"world_size": int(world_size), "pg_config": list(groups)}:
            sizes = [_count(group.get("pg_size")) for group in groups if isinstance(group, dict)]
            return JobGroups({}, any(1 < (size or 0) < world_size for size in sizes))
    return JobGroups({}, False)


def _caller(ancestors: list[str]) -> str | None:
    """The operator that asked for the collective; the layers of c10d say nothing of who did."""
    callers = [name for name in ancestors if not PLUMBING.match(name)]
    if callers and not callers[0].startswith(_STEP):
        return callers[0]
    layers = [name for name in ancestors if PLUMBING.match(name)]
    return layers[-1] if layers else None


def _from_shapes(
    collective: str | None,
    ranks: int | None,
    calls: list[CollectiveEvent],
    sources: Sequence[CollectiveEvent],
) -> tuple[int, str | None]:
    """The elements in the whole buffer, or 0, and their type."""
    tensors = next(filter(None, map(_tensors, calls)), [])
    if collective == "all_reduce" and not tensors:  # such as vllm::all_reduce
        tensors = next(filter(None, map(_tensors, sources)), [])[:1]
    if not tensors or len({spelling for _, spelling in tensors}) > 1:
        return 0, None
    elements, spelling = sum(count for count, _ in tensors), tensors[0][1]
    if collective in ("all_gather", "gather"):  # the input is one rank's share
        outputs = [
            _tensors(source) for source in sources if source.name == "c10d::_allgather_base_"
        ]
        elements = outputs[0][0][0] if outputs and outputs[0] else elements * (ranks or 0)
    return elements, spelling


def _tensors(source: CollectiveEvent) -> list[tuple[int, str]]:
    shapes, types = source.args.get("Input Dims"), source.args.get("Input type")
    if not isinstance(shapes, list) or not isinstance(types, list):
        return []
    return [
        (math.prod(shape), spelling)
        for shape, spelling in zip(shapes, types, strict=False)
        if _dtype(spelling)[1] and isinstance(shape, list) and all(type(n) is int for n in shape)
    ]


def type_of(name: Any) -> str | None:
    return _type_named(name) if isinstance(name, str) else None


@lru_cache(1024)
def _type_named(name: str) -> str | None:
    return next((kind for kind, pattern in _TYPES if pattern.search(name)), None)


def _dtype(spelling: Any) -> tuple[str | None, int]:
    """Its name and size in bytes, which is 0 where unknown."""
    name = (_text(spelling) or "").lower().removeprefix("c10::")
    return _DTYPE_OF_SPELLING.get(name, (name or None, int(name.startswith("float8"))))


def _count(value: Any) -> int | None:
    text = str(value)
    return int(text) if text.isdecimal() and len(text) < 19 else None


def _text(value: Any) -> str | None:
    return None if value is None else str(value).encode(errors="replace").decode() or None
