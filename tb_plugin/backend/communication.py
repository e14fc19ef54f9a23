"""The one place that says which kernels are communication."""

import re

_PATTERN = re.compile(
    r"[nrh]ccl|all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|cross_device_reduce|deep_ep",
    re.IGNORECASE,
)


def is_communication(kernel_name: str, has_collective_name: bool) -> bool:
    return has_collective_name or _PATTERN.search(kernel_name) is not None
