"""A caching allocator, reduced to what `[memory]` events show of it."""

from collections import defaultdict

_FIRST_ADDRESS = 0x7F00_0000_0000


class Allocator:
    def __init__(self, resident_bytes: int) -> None:
        self._allocated_bytes = self._reserved_bytes = resident_bytes
        self._blocks: dict[str, tuple[int, int]] = {}
        self._free_addresses: defaultdict[int, list[int]] = defaultdict(list)

    def allocate(self, tag: str, size_bytes: int) -> dict[str, int]:
        if cached := self._free_addresses[size_bytes]:
            address = cached.pop()
        else:
            address = _FIRST_ADDRESS + self._reserved_bytes
            self._reserved_bytes += size_bytes
        self._blocks[tag] = address, size_bytes
        return self._change(address, size_bytes)

    def free(self, tag: str) -> dict[str, int]:
        address, size_bytes = self._blocks.pop(tag)
        self._free_addresses[size_bytes].append(address)
        return self._change(address, -size_bytes)

    def _change(self, address: int, change_bytes: int) -> dict[str, int]:
        self._allocated_bytes += change_bytes
        return {
            "Total Reserved": self._reserved_bytes,
            "Total Allocated": self._allocated_bytes,
            "Bytes": change_bytes,
            "Addr": address,
        }
