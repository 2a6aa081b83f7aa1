"""`--verbose`: a log of what a command does, on standard error, for a bug report."""

import contextlib
import logging
import platform
import re
import sys
from collections.abc import Iterator
from importlib import metadata

from paircard import __version__
from paircard_servers import scrub

_log = logging.getLogger("paircard")


class _ScrubbingFormatter(logging.Formatter):
    """The log is made to be passed on, so secrets and the user's folders are taken out of every line."""

    def format(self, record: logging.LogRecord) -> str:
        return scrub(super().format(record))


@contextlib.contextmanager
def verbose_logging() -> Iterator[None]:
    """Other libraries' loggers stay as they are, since those of HTTP clients would show prompts."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_ScrubbingFormatter("%(asctime)s %(name)s: %(message)s"))
    _log.addHandler(handler)
    _log.setLevel(logging.DEBUG)
    try:
        _log.debug("paircard %s, Python %s, %s", __version__, platform.python_version(), platform.platform())
        _log.debug("Dependencies: %s", ", ".join(_dependencies()))
        yield
    except Exception:
        _log.debug("The command failed here:", exc_info=True)
        raise
    finally:
        _log.removeHandler(handler)
        _log.setLevel(logging.NOTSET)


def _dependencies() -> Iterator[str]:
    with contextlib.suppress(metadata.PackageNotFoundError):  # It may be run from a checkout.
        for requirement in metadata.requires("paircard") or []:
            if "extra ==" not in requirement:
                name = re.split(r"[^\w.-]", requirement)[0]
                yield f"{name} {metadata.version(name)}"
