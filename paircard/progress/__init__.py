"""A command's progress: events with figures, and the views that show them."""

from paircard.progress import events
from paircard.progress.meter import metering
from paircard.progress.sentences import forecast_sentences
from paircard.progress.verbose import verbose_logging
from paircard.progress.views import Progress, progress_on_stderr, unseen

__all__ = [
    "Progress", "events", "forecast_sentences", "metering", "progress_on_stderr", "unseen", "verbose_logging",
]  # fmt: skip
