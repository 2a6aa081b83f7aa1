"""Each event of a command's progress in words."""

from paircard.plan import ENDPOINT
from paircard.progress import events
from paircard.report import sampling_sentence
from paircard.tuning import describe

_PHASE_NAMES = {"timed": "Measuring", "warmup": "Warming up with", "search": "Searching with"}


def sentence(event: events.Event) -> str | None:
    """The line that stays on the screen, for an event that has one."""
    return (
        _about_the_plan(event) or _about_a_server(event) or _about_the_loads(event) or _about_a_tuning(event)
    )


def _about_the_plan(event: events.Event) -> str | None:
    match event:
        case events.Notice(text):
            return text
        case events.Found(finding, with_remedy, cell):
            words = f"{finding.message} {finding.remedy}" if with_remedy else finding.message
            return f"{cell}: {words}" if cell else words
        case events.AskingEngine(engine):
            return f"Asking {engine} whether it takes the plan. It needs up to a minute to load."
        case events.SamplingFixed(sampling, sources):
            return sampling_sentence(sampling, sources)
        case events.Forecast():
            return forecast_sentences(event)
        case events.BeginsAnew(out):
            return f"Nothing was measured in {out}, so the run begins anew."
        case events.RoundsExtended(max_rounds, error_rate):
            return f"Going on to {max_rounds} rounds raises the error rate to {error_rate:.1%}."
        case events.PromptsRepeat(file, prompts, needed):
            return (
                f"{file}: It has {prompts} prompts and the loads take {needed} with warm-up, so they repeat."
            )
    return None


def _about_a_server(event: events.Event) -> str | None:
    match event:
        case events.GpuInUse(count):
            return f"{count} other processes hold the GPU. Rounds in which they compute decide nothing."
        case events.ModelNotListed(model, first_listed):
            return f"The server answers to '{model}' but does not list it. It may be running {first_listed}."
        case events.ServerStarting(arm, log):
            return f"Starting the {arm}. Its log: {log}"
        case events.ServerStage(arm, elapsed_s, stage, last_log_line):
            log_end = f' Its log ends with "{last_log_line}"' if last_log_line else ""
            return f"  {arm}, {elapsed_s:.0f} s: {stage}.{log_end}"
        case events.ServerReady(arm, elapsed_s):
            return f"  {arm}, {elapsed_s:.0f} s: ready."
        case events.StartsRetriedAlone(failure):
            return f"Starting the servers one after the other, since at once they failed. {failure}"
        case events.ServerFallsAsleep(arm):
            return f"  {arm}: going to sleep."
    return None


def _about_the_loads(event: events.Event) -> str | None:
    match event:
        case events.WarmingUp():
            return "Warming up."
        case events.LoadBegan(phase="search"):
            return f"Searching: {event.arm}, {event.cell}."
        case events.LoadBegan(in_round=False):
            size = f"{event.requests} requests" if event.requests else f"{event.duration_s:g} s"
            return f"{'warm-up' if event.phase == 'warmup' else event.cell}: {size}"
        case events.LoadEnded(load, figures) if figures.failures:
            return f"{load_name(load)}: {figures.succeeded:,} succeeded. {failures_sentence(figures)}"
        case events.RoundsAdvanced(open_cells=[]):
            return f"Round {event.done} was the last."
        case events.RoundsAdvanced():
            return f"{_rounds_news(event)} {time_left(event.remaining_s)}"
        case events.StagesTimed(seconds):
            stages = ", ".join(f"{stage} {spent_s:.0f} s" for stage, spent_s in seconds.items())
            return f"It took {sum(seconds.values()):.0f} s: {stages}."
        case events.Calibrating(streams):
            return f"{streams} streams" if streams else "ceiling"
    return None


def _about_a_tuning(event: events.Event) -> str | None:
    match event:
        case events.CheckingSettings(settings):
            return f"Checking {settings} settings."
        case events.SearchPlanned(settings, confirmation):
            return (
                f"The search starts the baseline, and then at most {settings} settings and a schedule. "
                f"The confirmation follows. {forecast_sentences(confirmation)}"
            )
        case events.TrialBegan(setting):
            return f"Trying {describe(setting)}."
        case events.ConfirmationBegan(setting):
            return f"Confirming on fresh prompts: {describe(setting)}."
    return None


def load_name(load: events.LoadBegan) -> str:
    arm = "" if load.arm == ENDPOINT else f" on the {load.arm}"
    return f"{_PHASE_NAMES.get(load.phase, 'Checking answers to')} {load.cell}{arm}"


def failures_sentence(figures: events.LoadFigures) -> str:
    commonest_first = sorted(figures.failures.items(), key=lambda item: -item[1])
    return f"FAILED: {', '.join(f'{count:,} {kind}' for kind, count in commonest_first)}."


def _rounds_news(event: events.RoundsAdvanced) -> str:
    if event.just_warmed_up:
        return "Warmed up."
    return rounds_so_far(event) if event.done else "The timed rounds begin."


def rounds_so_far(event: events.RoundsAdvanced) -> str:
    if event.past_likely:
        cells = ", ".join(map(str, event.open_cells))
        return f"Round {event.done} done; going on with {cells}. Up to {event.expected} rounds."
    return f"{event.done} of {event.expected} rounds done."


def time_left(seconds: float, of_what: str = "") -> str:
    amount = f"{max(1, seconds):.0f} s" if seconds < 90 else f"{seconds / 60:.0f} min"
    return f"About {amount} left{of_what}."


def forecast_sentences(forecast: events.Forecast) -> str:
    is_attached = forecast.placement == "attached"
    sentences = [f"Placement: {forecast.placement}."] if forecast.placement and not is_attached else []
    for size in forecast.sizes:
        if size is forecast.sizes[0]:
            opening = f"With {size.rounds} rounds the plan takes"
        else:
            opening = f"If no cell is clear before round {size.rounds}, it takes"
        starts = "" if is_attached else f"{size.server_starts} server starts, "
        requests = _to_two_digits(size.requests)
        tokens = (
            f" and up to {_to_two_digits(size.output_tokens)} output tokens" if size.output_tokens else ""
        )
        sentences.append(f"{opening} {starts}about {requests} requests{tokens}.")
    if forecast.sweeps:
        sentences.append("The loads that the sweep adds come on top.")
    if forecast.searches:
        sentences.append("The search for each arm's capacity comes on top.")
    if forecast.placement is None:
        sentences.append(
            "The placement is chosen on the GPU's machine; "
            f"'alternate' would take {forecast.starts_if_alternating} starts or more."
        )
    return " ".join(sentences)


def _to_two_digits(count: int) -> str:
    return f"{round(count, 2 - len(str(count))):,}"
