"""Judges the keys that an example made."""

import itertools
from collections import defaultdict
from typing import NamedTuple


class Worker(NamedTuple):
    """One process that generates keys."""

    pod: str
    process: int  # Its pid, or the container's restart count where the container is one process.

    def __str__(self) -> str:
        return f"{self.pod}/{self.process}"


class Key(NamedTuple):
    """All six examples put 12 bits of sequence lowest, then 10 of machine id, then the time."""

    value: int
    worker: Worker

    @property
    def machine_id(self) -> int:
        return self.value >> 12 & 1023

    @property
    def millisecond(self) -> int:
        return self.value >> 22


def duplicates(keys: list[Key]) -> list[str]:
    return [
        f"the key {one.value} came from {one.worker} and from {other.worker}"
        for one, other in itertools.pairwise(sorted(keys))
        if one.value == other.value
    ]


def foreign_ids(keys: list[Key], leased: dict[str, set[int]]) -> list[str]:
    used = {(key.worker, key.machine_id) for key in keys}
    return [
        f"{worker} used machine id {machine_id}, but its pod has {sorted(leased[worker.pod])}"
        for worker, machine_id in sorted(used)
        if machine_id not in leased[worker.pod]
    ]


def shared_ids(keys: list[Key]) -> list[str]:
    """Finds workers that used one id at the same time, even if luck kept their keys apart."""
    times: dict[tuple[int, Worker], list[int]] = defaultdict(list)
    for key in keys:
        times[key.machine_id, key.worker].append(key.millisecond)
    spans = sorted((machine_id, min(seen), max(seen), worker) for (machine_id, worker), seen in times.items())
    return [
        f"{worker} and {next_worker} used machine id {machine_id} at once"
        for (machine_id, _, end, worker), (next_id, start, _, next_worker) in itertools.pairwise(spans)
        if machine_id == next_id and start <= end
    ]


def faults(keys: list[Key], leased: dict[str, set[int]]) -> list[str]:
    """Gives a line for each kind of fault that the keys show."""
    kinds = {
        "duplicate keys": duplicates(keys),
        "ids that were not leased": foreign_ids(keys, leased),
        "shared ids": shared_ids(keys),
    }
    return [f"{kind}: {len(found)}; {found[0]}" for kind, found in kinds.items() if found]
