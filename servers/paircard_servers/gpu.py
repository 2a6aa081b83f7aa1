"""This machine's hardware, and what its GPUs do during a load. Whatever NVML cannot tell is None."""

import contextlib
import functools
import os
import platform
import re
import statistics
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec

from paircard_servers.host import usable_cores

_GIB = 2**30


class Hardware(msgspec.Struct, frozen=True):
    gpus: list[str] = []
    gpu_memory_gib: float | None = None
    driver: str | None = None
    power_limit_w: float | None = None
    cpu: str | None = None
    cpu_cores: int | None = None


class GpuUse(msgspec.Struct, frozen=True):
    peak_memory_gib: float | None
    utilisation: float | None
    joules: float | None
    # Processes on the same GPUs that paircard did not start, and that were not seen to be idle.
    strangers: int


@functools.cache
def _library() -> Any:
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
    return pynvml


def _nvml(function: str, *args: Any) -> Any:
    try:
        return getattr(_library(), f"nvml{function}")(*args)
    except _library().NVMLError:
        return None


@dataclass(frozen=True)
class Gpu:
    # As CUDA_VISIBLE_DEVICES names it.
    label: str
    handle: Any

    def ask(self, what: str, *args: Any) -> Any:
        return _nvml(f"DeviceGet{what}", self.handle, *args)

    def memory_gib(self) -> tuple[float, float] | None:
        """Free and total."""
        memory = self.ask("MemoryInfo")
        return None if memory is None else (memory.free / _GIB, memory.total / _GIB)


def visible_gpus() -> list[Gpu]:
    """Numbered by PCI bus, as NVML and vLLM do."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        listed = ",".join(map(str, range(_nvml("DeviceGetCount") or 0)))
    gpus = []
    for label in filter(None, map(str.strip, listed.split(","))):
        by = ("Index", int(label)) if label.isdecimal() else ("UUID", label)
        if (handle := _nvml(f"DeviceGetHandleBy{by[0]}", by[1])) is None:
            break
        gpus.append(Gpu(label, handle))
    return gpus


def local_hardware(gpus: Sequence[Gpu]) -> Hardware:
    cpu = platform.machine()
    with contextlib.suppress(OSError, IndexError):
        cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    if not gpus:
        return Hardware(cpu=cpu, cpu_cores=usable_cores())
    memory, milliwatts = gpus[0].memory_gib(), gpus[0].ask("EnforcedPowerLimit")
    return Hardware(
        gpus=[gpu.ask("Name") or "unknown GPU" for gpu in gpus],
        gpu_memory_gib=round(memory[1], 1) if memory else None,
        driver=_nvml("SystemGetDriverVersion"),
        power_limit_w=milliwatts / 1000 if milliwatts else None,
        cpu=cpu,
        cpu_cores=usable_cores(),
    )


def gpu_processes(gpus: Sequence[Gpu]) -> dict[int, int]:
    """Bytes held, by process id."""
    held: dict[int, int] = {}
    for gpu in gpus:
        for process in gpu.ask("ComputeRunningProcesses") or []:
            held[process.pid] = held.get(process.pid, 0) + (process.usedGpuMemory or 0)
    return held


def wait_until_released(gpus: Sequence[Gpu], pids: set[int], timeout_s: float = 30) -> None:
    """The driver frees a process's memory a little after the process ends."""
    deadline = time.monotonic() + timeout_s
    while pids & gpu_processes(gpus).keys() and time.monotonic() < deadline:
        time.sleep(0.1)


class GpuWatch:
    """Samples in a thread while a load runs. NVML calls release the interpreter lock."""

    _PERIOD_S = 0.2

    def __init__(self, gpus: Sequence[Gpu], server_pids: set[int], our_pids: set[int]) -> None:
        self.use: GpuUse | None = None
        self._gpus, self._server_pids, self._our_pids = gpus, server_pids, our_pids
        self._peak = 0
        self._busy: list[float] = []
        self._others: set[int] = set()
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        if self._gpus:
            self._since_us, self._energy = time.time_ns() // 1000, self._millijoules()
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._gpus:
            return
        self._over.set()
        self._thread.join()
        energy = self._millijoules()
        self._sample()
        self.use = GpuUse(
            peak_memory_gib=round(self._peak / _GIB, 3) or None,
            utilisation=round(statistics.fmean(self._busy), 3) if self._busy else None,
            joules=None if energy is None or self._energy is None else (energy - self._energy) / 1000,
            strangers=len(self._active(self._others)),
        )

    def _millijoules(self) -> int | None:
        readings = [gpu.ask("TotalEnergyConsumption") for gpu in self._gpus]
        return None if None in readings else sum(readings)

    def _watch(self) -> None:
        while not self._over.wait(self._PERIOD_S):
            self._sample()

    def _sample(self) -> None:
        held = gpu_processes(self._gpus)
        self._peak = max(self._peak, sum(held.get(pid, 0) for pid in self._server_pids))
        self._others |= held.keys() - self._our_pids
        self._busy += [rates.gpu / 100 for gpu in self._gpus if (rates := gpu.ask("UtilizationRates"))]

    def _active(self, pids: set[int]) -> set[int]:
        samples = [gpu.ask("ProcessUtilization", self._since_us) for gpu in self._gpus] if pids else []
        if None in samples:
            return pids
        return pids & {sample.pid for listed in samples for sample in listed if sample.smUtil}
