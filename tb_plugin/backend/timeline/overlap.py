"""A track for each device that says, at any zoom, how much communication compute hides."""

from typing import Any

from tb_plugin.backend.analysis.overlap import Device
from tb_plugin.sampler.grid import Grid


def shown_devices(devices: list[Device]) -> list[Device]:
    """Every GPU, and a CPU that communicates."""
    return [
        device
        for device in devices
        if device.number is not None
        or device.states.overlap.total_ns + device.states.exposed_comm.total_ns
    ]


def add_overlap_tracks(tracks: list[dict[str, Any]], devices: list[Device]) -> list[dict[str, Any]]:
    """Each goes first in its process. Their ids follow all the others."""
    names = {track["process"]: track["process_name"] for track in tracks}
    added = [
        {
            "id": len(tracks) + position,
            "process": device.process,
            "process_name": names[device.process],
            "name": "Overlap",
            "type": "overlap",
            "device": device.number,
        }
        for position, device in enumerate(devices)
    ]
    return sorted(added + tracks, key=lambda track: int(track["process"]))


def sample_overlap(track: int, device: Device, grid: Grid) -> dict[str, Any]:
    states = device.states._asdict().items()
    return {"track": track} | {f"{name}_ns": cover.by_bucket(grid) for name, cover in states}
