"""Events that disturbed some rounds. They block a verdict that the other rounds do not give."""

from collections.abc import Iterator, Sequence

from paircard.evidence import CountedLoad, Facts, Finding, Status, Wording
from paircard.figures import CellData, Paired, counted_less, counted_more
from paircard.verdict.phrases import MORE_KV_CACHE
from paircard.verdict.speed import Judge


class _Disturbance(Facts, kw_only=True):
    # It hit so many of the cell's rounds. The gate counts these once it has seen every load.
    hit: int = 0
    rounds: int = 0
    curable: bool = False

    def _worded(self, status: Status, event: str, remedy: str) -> Wording:
        observation = f"In {self.hit} of {self.rounds} rounds {event}."
        if status == "note":
            return Wording(f"{observation} No verdict rests on those rounds.")
        return Wording(f"{observation} The others do not decide the cell.", remedy)


class KernelCompiled(_Disturbance):
    code = "compilation"
    category = "curable"
    arm: str
    kernel: str

    def wording(self, status: Status) -> Wording:
        return self._worded(status, f"the {self.arm} compiled {self.kernel}", "Play more rounds.")


class GpuShared(_Disturbance):
    code = "gpu_shared"
    category = "disturbance"

    def wording(self, status: Status) -> Wording:
        return self._worded(status, "another process used the GPU", "Run again on an idle GPU.")


class OtherTraffic(_Disturbance):
    code = "other_traffic"
    category = "disturbance"
    arm: str

    def wording(self, status: Status) -> Wording:
        event = f"the {self.arm} also served someone else"
        return self._worded(status, event, "Take both servers out of service.")


class BaselinePreempted(_Disturbance):
    code = "preemptions"

    def wording(self, status: Status) -> Wording:
        return self._worded(status, "the baseline preempted requests", MORE_KV_CACHE)


class CandidatePreempted(Facts):
    code = "candidate_preemptions"
    count: int

    def wording(self, status: Status) -> Wording:
        message = f"The candidate preempted requests {self.count} times; that cost is in its figures."
        return Wording(message, MORE_KV_CACHE)


class Undisturbed(Facts):
    code = "undisturbed"

    def wording(self, status: Status) -> Wording:
        return Wording("No compilation, preemption or other user was seen in a round.")


def disturbance_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    first_by_code: dict[str, _Disturbance] = {}
    rounds_by_code: dict[str, set[int]] = {}
    for load in (*data.loads("baseline"), *data.loads("candidate")):
        for disturbance in _disturbances(data, load):
            first_by_code.setdefault(disturbance.code, disturbance)
            rounds_by_code.setdefault(disturbance.code, set()).add(load.place.round)
    disturbed = {number for numbers in rounds_by_code.values() for number in numbers}
    calm = [paired for paired in data.rounds if paired.round not in disturbed]
    status: Status = "inconclusive" if disturbed and _blocks(judge, data.rounds, calm) else "note"
    for code, disturbance in first_by_code.items():
        disturbance.hit = len(rounds_by_code[code])
        disturbance.rounds = len(data.plays("baseline"))
        disturbance.curable = len(calm) > 1
        yield disturbance.finding(status)
    # The candidate's own preemptions are a real cost of the cache that the draft took.
    preemptions = sum(
        (played.counter_rises or {}).get("preemptions", 0) for played in data.plays("candidate")
    )
    if preemptions:
        yield CandidatePreempted(preemptions).finding("note")
    elif not disturbed:
        yield Undisturbed().finding("pass")


def _blocks(judge: Judge, rounds: Sequence[Paired], calm: Sequence[Paired]) -> bool:
    """With hardly a calm round, more of the same would not decide an undecided cell either."""
    return (len(calm) < 2 and judge.verdict(rounds) == "inconclusive") or judge.leans_on(rounds, calm)


def _disturbances(data: CellData, load: CountedLoad) -> Iterator[_Disturbance]:
    assert load.played is not None
    arm = load.place.arm
    if load.played.compilations:
        yield KernelCompiled(arm=arm, kernel=load.played.compilations[0])
    if load.played.gpu and load.played.gpu.strangers:
        yield GpuShared()
    if arm == "baseline" and (load.played.counter_rises or {}).get("preemptions"):
        yield BaselinePreempted()
    if counted_more(load):
        # Counters that lag count too little in one load, and too much in the next.
        same_arm = (other for other in data.evidence.counted_loads() if other.place.arm == arm)
        if not any(map(counted_less, same_arm)):
            yield OtherTraffic(arm=arm)
