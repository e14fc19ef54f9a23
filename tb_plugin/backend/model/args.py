"""The arguments of events that analyses read. Readers of other formats write these same keys."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tb_plugin.sampler.arrays import Floats, Ints
from tb_plugin.sampler.take import take

ABSENT = -(2**63)


class Arg(NamedTuple):
    keys: tuple[str, ...]  # its spellings; the last that an event has wins
    is_integer: bool = False


INPUT_SHAPES = Arg(("Input dims", "Input Dims"))
INPUT_TYPES = Arg(("Input type",))
INPUT_STRIDES = Arg(("Input Strides",))
INPUT_VALUES = Arg(("Concrete Inputs",))  # each scalar or list of scalars, as text
CALL_STACK = Arg(("Call stack",))  # before Python frames were events: innermost first, with ";"
MODULE_HIERARCHY = Arg(("Module Hierarchy",))  # TorchScript's: "TOP(Net)::forward.fc(Linear)::..."
SEQUENCE_NUMBER = Arg(("Sequence number",), is_integer=True)
FORWARD_THREAD = Arg(("Fwd thread id",), is_integer=True)
RECORD_FUNCTION = Arg(("Record function id",), is_integer=True)

LAUNCHED_KERNEL = Arg(("kernel",))  # on a launch call; only ROCm writes it
GRID = Arg(("grid",))
BLOCK = Arg(("block",))
REGISTERS = Arg(("registers per thread",), is_integer=True)
SHARED_MEMORY_BYTES = Arg(("shared memory",), is_integer=True)
BLOCKS_PER_SM = Arg(("blocks per SM",))
OCCUPANCY_PCT = Arg(("est. achieved occupancy %",))
COPIED_BYTES = Arg(("bytes",), is_integer=True)

MESSAGE_BYTES = Arg(("message bytes",), is_integer=True)  # of a collective, where it says so
DTYPE = Arg(("dtype",))
TENSOR_NAMES = Arg(("tensors",))
FUSED_TENSORS = Arg(("fused tensors",), is_integer=True)

ALLOCATED_BYTES = Arg(("Bytes",), is_integer=True)  # negative for a release
ADDRESS = Arg(("Addr",), is_integer=True)
TOTAL_ALLOCATED_BYTES = Arg(("Total Allocated",), is_integer=True)
TOTAL_RESERVED_BYTES = Arg(("Total Reserved",), is_integer=True)
DEVICE_TYPE = Arg(("Device Type",), is_integer=True)
DEVICE_ID = Arg(("Device Id",), is_integer=True)


class Coded(NamedTuple):
    """Row i has `values[code[i]]`. The first value is None, for rows that lack the argument."""

    code: Ints
    values: list[Any]


@dataclass(frozen=True)
class PickedArgs:
    """Some arguments of some events, as columns."""

    integers: dict[Arg, Ints]  # ABSENT where an event has no such integer
    coded: dict[Arg, Coded]  # all that are not `is_integer`

    def floats(self, arg: Arg) -> Floats:
        """NaN where an event has no such number."""
        if arg.is_integer:
            return np.where(self.integers[arg] == ABSENT, np.nan, self.integers[arg])
        return take(self._numbers(arg), self.coded[arg].code)

    def blocks_per_sm(self) -> Floats:
        return take(self._blocks_per_sm(), self.coded[BLOCKS_PER_SM].code)

    def occupancy_pct(self) -> Floats:
        """Needs BLOCKS_PER_SM too. Kineto writes 0 where it has no estimate, as for kernels with
        much shared memory, and only a kernel of very few blocks can truly round to that."""
        given_pct = self._numbers(OCCUPANCY_PCT)
        given_pct = np.where((given_pct >= 0) & (given_pct <= 100), given_pct, np.nan)
        pct = take(given_pct, self.coded[OCCUPANCY_PCT].code)
        has_few_blocks = take(self._blocks_per_sm() < 0.5, self.coded[BLOCKS_PER_SM].code)
        pct[(pct == 0) & ~has_few_blocks] = np.nan
        return pct

    def _blocks_per_sm(self) -> Floats:
        given = self._numbers(BLOCKS_PER_SM)
        return np.where((given >= 0) & (given < 2**63), given, np.nan)

    def _numbers(self, arg: Arg) -> Floats:
        """For each of a coded arg's values."""
        values = self.coded[arg].values
        return np.array([each if type(each) in (int, float) else np.nan for each in values], float)
