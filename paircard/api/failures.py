"""What a user is told when a command fails, on the command line and in the API alike."""

import contextlib
import traceback
from collections.abc import Iterator

from paircard_loadgen import InputError, MeasureError

INTERRUPTED_TEXT = "Interrupted. What had finished is saved; a run goes on with --resume."


@contextlib.contextmanager
def explained_failures() -> Iterator[None]:
    """Whatever error the block raises leaves it as an InputError or a MeasureError."""
    try:
        yield
    except InputError:
        raise
    except MeasureError as error:
        raise MeasureError(f"Could not measure. {error}") from None
    except OSError as error:
        raise MeasureError(f"Could not go on: {error}. Check the free space and permissions.") from None
    except Exception:
        raise MeasureError(
            f"{traceback.format_exc()}This is a fault in paircard. Please report it."
        ) from None
