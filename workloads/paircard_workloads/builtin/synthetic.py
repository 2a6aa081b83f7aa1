"""The built-in workloads: endless seeded sequences of prompts that cycle through kinds of task."""

from collections.abc import Sequence
from dataclasses import dataclass

from paircard_loadgen import Request
from paircard_workloads.builtin.tasks import DOCUMENT, LONG, SHORT, Task
from paircard_workloads.seeded import permutation


@dataclass(frozen=True)
class Synthetic:
    """A built-in workload. Its tasks take turns, and each goes through its prompts in a seeded order."""

    name: str
    max_tokens: int
    tasks: Sequence[Task]
    # The longest prompt in SmolLM2's tokens, with its chat template and some room.
    longest_tokens: int
    mean_turns = 1

    @property
    def distinct(self) -> int:
        return len(self.tasks) * min(task.size for task in self.tasks)

    @property
    def kinds_cycle(self) -> int:
        return len(self.tasks)

    def request(self, seed: int, index: int) -> Request:
        lap, task_index = divmod(index, len(self.tasks))
        task = self.tasks[task_index]
        number = permutation(f"{seed}/{task.kind}", task.size)(lap % task.size)
        return Request(id=0, workload="", kind=task.kind, prompt=task.prompt(number), max_tokens=0)


WORKLOADS = {
    workload.name: workload
    for workload in (
        Synthetic("short", max_tokens=48, tasks=SHORT, longest_tokens=130),
        Synthetic("long", max_tokens=256, tasks=LONG, longest_tokens=100),
        Synthetic("document", max_tokens=256, tasks=DOCUMENT, longest_tokens=950),
    )
}
