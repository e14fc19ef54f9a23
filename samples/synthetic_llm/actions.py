"""What a training step is made of: a tree of actions, with no times yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

Shape = tuple[int, ...]


class Dtype(NamedTuple):
    name: str  # as collectives spell it
    input_type: str  # as operators spell it
    item_bytes: int


BFLOAT16 = Dtype("BFloat16", "c10::BFloat16", 2)
FLOAT = Dtype("Float", "float", 4)
LONG = Dtype("Long", "long int", 8)


@dataclass(frozen=True)
class Kernel:
    name: str
    work_ns: int  # at the GPU's full clock
    blocks: int
    threads: int = 128
    registers: int = 32
    shared_bytes: int = 0
    call: str = "cudaLaunchKernel"


@dataclass(frozen=True)
class Transfer:
    name: str
    category: str
    call: str
    size_bytes: int
    work_ns: int


@dataclass(frozen=True)
class Collective:
    """Starts once the compute stream's earlier work is done, as in ProcessGroupNCCL."""

    tag: str
    name: str
    annotation: str
    kernel: Kernel  # its `work_ns` is the transfer, counted from when the last rank arrives
    in_elements: int
    out_elements: int
    dtype: Dtype


@dataclass(frozen=True)
class WaitFor:
    """Holds the compute stream, and not the host, until the collective with this tag ends."""

    tag: str


@dataclass(frozen=True)
class Synchronize:
    """Holds the host until the compute stream is empty."""


@dataclass(frozen=True)
class ChangeClock:
    """The GPU picks a new clock rate for the kernels that follow."""


@dataclass(frozen=True)
class Allocate:
    tag: str
    size_bytes: int


@dataclass(frozen=True)
class Free:
    tag: str


@dataclass(frozen=True)
class Operator:
    name: str
    inputs: Sequence[Shape] = ()
    body: Sequence["Action"] = ()
    dtype: Dtype = BFLOAT16
    sequence: int | None = None  # within a step; pairs a forward operator with its backward
    has_flow: bool = False


@dataclass(frozen=True)
class Annotation:
    name: str
    body: Sequence["Action"]


@dataclass(frozen=True)
class Backward:
    """Runs on the autograd thread, while the main thread waits."""

    body: Sequence["Action"]


Leaf = Kernel | Transfer | WaitFor | Synchronize | ChangeClock | Allocate | Free
Action = Leaf | Collective | Operator | Annotation | Backward
