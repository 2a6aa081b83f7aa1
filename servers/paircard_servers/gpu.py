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
    # The names of the GPUs. The memory and the power limit are those of the first.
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
    # How many processes on the same GPUs paircard did not start, less those that were seen to be idle.
    strangers: int


@functools.cache
def _pynvml() -> Any:
    import pynvml

    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
    return pynvml


def _nvml(function: str, *args: Any) -> Any:
    """The result of NVML's function `nvml<function>`, or None if it fails."""
    try:
        return getattr(_pynvml(), f"nvml{function}")(*args)
    except _pynvml().NVMLError:
        return None


@dataclass(frozen=True)
class Gpu:
    # Its index or UUID, as CUDA_VISIBLE_DEVICES names it.
    label: str
    handle: Any

    def ask(self, quantity: str, *args: Any) -> Any:
        """The result of NVML's function `nvmlDeviceGet<quantity>` for this GPU, or None if it fails."""
        return _nvml(f"DeviceGet{quantity}", self.handle, *args)

    def memory_gib(self) -> tuple[float, float] | None:
        """The free memory and the total memory."""
        memory = self.ask("MemoryInfo")
        return None if memory is None else (memory.free / _GIB, memory.total / _GIB)


def visible_gpus() -> list[Gpu]:
    """The GPUs that CUDA would show. They are numbered by PCI bus, as in NVML and vLLM."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        listed = ",".join(map(str, range(_nvml("DeviceGetCount") or 0)))
    gpus = []
    for label in filter(None, map(str.strip, listed.split(","))):
        if label.isdecimal():
            handle = _nvml("DeviceGetHandleByIndex", int(label))
        else:
            handle = _nvml("DeviceGetHandleByUUID", label)
        if handle is None:  # CUDA also ignores all that follows a label that it does not know.
            break
        gpus.append(Gpu(label, handle))
    return gpus


def local_hardware(gpus: Sequence[Gpu]) -> Hardware:
    cpu = platform.machine()
    with contextlib.suppress(OSError, IndexError):
        cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    if not gpus:
        return Hardware(cpu=cpu, cpu_cores=usable_cores())
    free_and_total = gpus[0].memory_gib()
    milliwatts = gpus[0].ask("EnforcedPowerLimit")
    return Hardware(
        gpus=[gpu.ask("Name") or "unknown GPU" for gpu in gpus],
        gpu_memory_gib=round(free_and_total[1], 1) if free_and_total else None,
        driver=_nvml("SystemGetDriverVersion"),
        power_limit_w=milliwatts / 1000 if milliwatts else None,
        cpu=cpu,
        cpu_cores=usable_cores(),
    )


def gpu_processes(gpus: Sequence[Gpu]) -> dict[int, int]:
    """The bytes that each process holds on these GPUs, by process id."""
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
    """Samples the GPUs in a thread while a load runs, and sets `use` at the end.

    NVML calls release the interpreter lock, so they do not hold up the load.
    """

    _PERIOD_S = 0.2

    def __init__(self, gpus: Sequence[Gpu], server_pids: set[int], launched_pids: set[int]) -> None:
        """`server_pids` are those of the server under load, and `launched_pids` those of every server."""
        self.use: GpuUse | None = None
        self._gpus = gpus
        self._server_pids = server_pids
        self._launched_pids = launched_pids
        self._peak_bytes = 0
        self._utilisations: list[float] = []
        self._foreign_pids: set[int] = set()
        self._load_ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        if self._gpus:
            self._start_us = time.time_ns() // 1000
            self._start_millijoules = self._millijoules()
            self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._gpus:
            return
        self._load_ended.set()
        self._thread.join()
        end_millijoules = self._millijoules()
        joules = None
        if end_millijoules is not None and self._start_millijoules is not None:
            joules = (end_millijoules - self._start_millijoules) / 1000
        self._sample()
        self.use = GpuUse(
            peak_memory_gib=round(self._peak_bytes / _GIB, 3) or None,
            utilisation=round(statistics.fmean(self._utilisations), 3) if self._utilisations else None,
            joules=joules,
            strangers=len(self._active_foreign_pids()),
        )

    def _millijoules(self) -> int | None:
        readings = [gpu.ask("TotalEnergyConsumption") for gpu in self._gpus]
        return None if None in readings else sum(readings)

    def _watch(self) -> None:
        while not self._load_ended.wait(self._PERIOD_S):
            self._sample()

    def _sample(self) -> None:
        bytes_by_pid = gpu_processes(self._gpus)
        server_bytes = sum(bytes_by_pid.get(pid, 0) for pid in self._server_pids)
        self._peak_bytes = max(self._peak_bytes, server_bytes)
        self._foreign_pids |= bytes_by_pid.keys() - self._launched_pids
        for gpu in self._gpus:
            if rates := gpu.ask("UtilizationRates"):
                self._utilisations.append(rates.gpu / 100)

    def _active_foreign_pids(self) -> set[int]:
        """The foreign processes that computed during the load, or all of them if NVML cannot tell."""
        if not self._foreign_pids:
            return set()
        samples_by_gpu = [gpu.ask("ProcessUtilization", self._start_us) for gpu in self._gpus]
        if None in samples_by_gpu:
            return self._foreign_pids
        active_pids = {sample.pid for samples in samples_by_gpu for sample in samples if sample.smUtil}
        return self._foreign_pids & active_pids
