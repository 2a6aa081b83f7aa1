"""Where a command stands at this moment, in words. It claims no progress but what replies have shown."""

import time
from collections.abc import Iterator

from paircard.figures import THROUGHPUT, TTFT
from paircard.progress import events
from paircard.progress.sentences import failures_sentence, load_name, rounds_so_far, time_left
from paircard.tuning import describe

# A wait is told once it is this long.
_NOTICEABLE_S = 3.0
_BAR_WIDTH = 20
SPEEDUPS_HEADING = "Latency speed-up so far, not yet a verdict:"


class Status:
    """It follows the events. Times are on the monotonic clock."""

    def __init__(self) -> None:
        # What goes on while no load plays, and since when.
        self._activity = "Preparing"
        self._since = time.monotonic()
        # The stage of each server that is starting.
        self._starting: dict[str, str] = {}
        self._load: events.LoadPlaying | None = None
        # The setting that a tuning measures.
        self._setting: str | None = None
        self._rounds: events.RoundsAdvanced | None = None
        # It falls with the loads' replies, and not with the clock.
        self._rounds_left_s = 0.0
        # Each cell's running figure. They change only with a round, so they are not worded at each tick.
        self.speedup_lines: list[str] = []

    def follow(self, event: events.Event) -> None:
        match event:
            case events.Working(activity):
                self._begin(activity)
            case events.AskingEngine(engine):
                self._begin(f"Waiting for {engine} to check the plan")
            case events.CheckingSettings():
                self._begin("Checking the settings")
            case events.Calibrating():
                self._begin("Calibrating")
            case events.ServerStarting(arm):
                self._note_start({**self._starting, arm: "starting"})
            case events.ServerStage(arm, stage=stage):
                self._note_start({**self._starting, arm: stage})
            case events.ServerReady(arm):
                self._note_start({name: stage for name, stage in self._starting.items() if name != arm})
            case events.ServerFallsAsleep(arm):
                self._begin(f"Waiting for the {arm} to fall asleep")
            case events.LoadBegan(arm=arm):
                self._begin(f"Readying the {arm}")
            case events.LoadPlaying():
                self._load = event
            case events.LoadEnded(figures=figures):
                self._rounds_left_s -= figures.answered_s
                self._begin("Reading the load's figures")
            case events.RoundsAdvanced():
                self._rounds = event
                self._rounds_left_s = event.remaining_s
                self.speedup_lines = list(_speedup_lines(event.speedups))
            case events.TrialBegan(setting):
                self._setting = f"Trial of {describe(setting)}."
                self._begin("Preparing")
            case events.ConfirmationBegan(setting):
                self._setting = f"Confirmation of {describe(setting)}."
                self._begin("Preparing")

    def _begin(self, activity: str) -> None:
        self._activity = activity
        self._since = time.monotonic()
        self._starting = {}
        self._load = None

    def _note_start(self, starting: dict[str, str]) -> None:
        if not (starting and self._starting):
            self._begin("Preparing")
        self._starting = starting

    @property
    def is_news(self) -> bool:
        """A terminal need not be told of a stage that has only just begun."""
        return bool(self._load or self._rounds) or time.monotonic() - self._since >= _NOTICEABLE_S

    def lines(self, with_bar: bool) -> list[str]:
        lines = [self._setting] if self._setting else []
        rounds_left_s = self._rounds_left_s
        if self._load:
            figures = self._load.figures()
            lines += _load_lines(self._load.load, figures, with_bar)
            rounds_left_s = rounds_left_s - figures.answered_s if figures.advances else 0
        else:
            stages = " and ".join(f"the {arm} ({stage})" for arm, stage in self._starting.items())
            activity = f"Waiting for {stages}" if stages else self._activity
            lines.append(f"{activity}: {time.monotonic() - self._since:.0f} s.")
            if stages or time.monotonic() - self._since >= _NOTICEABLE_S:
                rounds_left_s = 0  # Nothing shows that this stage advances.
        if self._rounds and self._rounds.open_cells:
            estimate = f" {time_left(rounds_left_s)}" if rounds_left_s > 0 else ""
            lines.append(rounds_so_far(self._rounds) + estimate)
        return lines


def speedup_text(cell: events.RunningSpeedup) -> str:
    value = f"{cell.value:.2f}x" if cell.value else "unknown"
    return f"{value} in {cell.rounds} round{'' if cell.rounds == 1 else 's'}"


def _speedup_lines(speedups: list[events.RunningSpeedup]) -> Iterator[str]:
    if speedups:
        yield SPEEDUPS_HEADING
        name_width = max(len(str(speedup.cell)) for speedup in speedups)
        yield from (f"  {speedup.cell!s:<{name_width}}  {speedup_text(speedup)}" for speedup in speedups)


def _load_lines(load: events.LoadBegan, figures: events.LoadFigures, with_bar: bool) -> Iterator[str]:
    yield f"{load_name(load)}: {figures.elapsed_s:.0f} s."
    bar = f"{_bar(load, figures)} " if with_bar else ""
    yield bar + " ".join(_counts(load, figures))
    if figures.failures:
        yield failures_sentence(figures)
    if speed := ", ".join(_speed(load, figures)):
        yield f"So far: {speed}."
    silence_s = figures.elapsed_s - figures.answered_s
    if silence_s >= _NOTICEABLE_S:
        yield f"No reply has been completed for {silence_s:.0f} s."


def _share_done(load: events.LoadBegan, figures: events.LoadFigures) -> float:
    """A failed request is no progress, and a duration counts up to the last reply."""
    by_requests = figures.succeeded / load.requests if load.requests else 0
    by_time = figures.judged_s / load.duration_s if load.duration_s else 0
    return min(1.0, max(by_requests, by_time))


def _bar(load: events.LoadBegan, figures: events.LoadFigures) -> str:
    return f"[{'#' * int(_BAR_WIDTH * _share_done(load, figures)):.<{_BAR_WIDTH}}]"


def _counts(load: events.LoadBegan, figures: events.LoadFigures) -> Iterator[str]:
    if figures.lead_in and not figures.succeeded:
        yield f"Lead-in: {figures.lead_in:,} succeeded."
        return
    planned = f" of {load.requests:,}" if load.requests else ""
    yield f"{figures.succeeded:,}{planned} requests succeeded."
    share = _share_done(load, figures)
    # Replies that were sent together end together, so the first few of them tell no pace.
    has_pace = figures.succeeded >= (load.cell.concurrency or 1)
    if not load.in_round and figures.advances and has_pace and 0 < share < 1:
        yield time_left(figures.judged_s * (1 / share - 1), " in this load")


def _speed(load: events.LoadBegan, figures: events.LoadFigures) -> Iterator[str]:
    if figures.ttft_ms is not None:
        from_due = " from due" if load.cell.rate else ""
        yield f"{TTFT.main_name} {TTFT.text(figures.ttft_ms)} {TTFT.unit}{from_due}"
    if figures.tokens_per_s is not None and figures.advances:
        yield f"{THROUGHPUT.text(figures.tokens_per_s)} {THROUGHPUT.unit}"
