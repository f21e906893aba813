"""The package's logger, and when messages and progress bars are shown."""

import logging
import sys


def _is_silenced_by_scanpy() -> bool:
    settings = getattr(sys.modules.get("scanpy"), "settings", None)  # importing scanpy would take seconds
    return settings is not None and settings.verbosity.name == "error"


def _should_log(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.ERROR or not _is_silenced_by_scanpy()


logger = logging.getLogger(__package__)
"""Every module logs here, because a child logger would not inherit the filter."""
logger.addFilter(_should_log)


def is_progress_enabled() -> bool:
    """Return whether stderr is a terminal or a notebook, and warnings are not silenced."""
    is_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    if not is_notebook and not (hasattr(sys.stderr, "isatty") and sys.stderr.isatty()):
        return False
    return logger.isEnabledFor(logging.WARNING) and not _is_silenced_by_scanpy()
