"""The output of a plot: its Axes, showing and saving."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..._log import logger
from .common import check_flags

_FILE_FORMATS = "pdf", "png", "svg"


@dataclass(frozen=True)
class Output:
    """The validated `ax`, `show` and `save` arguments of a plot, and `name`, the prefix of its file name."""

    name: str
    ax: Axes | None
    show: bool | None
    save: bool | str | None

    def __post_init__(self) -> None:
        if self.ax is not None and not isinstance(self.ax, Axes):
            raise TypeError(f"ax must be a single matplotlib Axes, not {type(self.ax).__name__}.")
        check_flags(show=self.show)
        if not isinstance(self.save, bool | str | None):
            raise TypeError(
                f"save must be True, False or a file name suffix, such as '_genes.png', not {self.save!r}. "
                "The output directory is sc.settings.figdir."
            )

    def get_or_create_axes(self, width: float, height: float) -> Axes:
        """Return `self.ax` or, if it is `None`, the Axes of a new figure of `width` by `height` inches."""
        return self.ax or plt.subplots(figsize=(width, height), layout="compressed")[1]

    def _build_path(self) -> Path:
        from scanpy import settings

        suffix = self.save if isinstance(self.save, str) else ""
        stem, separator, extension = suffix.rpartition(".")
        if not separator or extension not in _FILE_FORMATS:
            stem = suffix
            extension = settings.file_format_figs
        return Path(settings.figdir) / f"{self.name}{stem}{settings.plot_suffix}.{extension}"

    def save_and_show(self, ax: Axes) -> None:
        """Save and show the figure of `ax` when scanpy would. Close a saved figure, unless `self.ax` was given."""
        from scanpy import settings

        figure = cast(Figure, ax.figure.figure)  # the root figure, if the Axes are in a subfigure
        should_save = settings.autosave if self.save is None else self.save is not False
        if should_save:
            path = self._build_path()
            path.parent.mkdir(parents=True, exist_ok=True)
            logger.warning(f"Saving the figure to {path}.")
            figure.savefig(path, bbox_inches="tight")
        if self.show or (self.show is None and self.ax is None and settings.autoshow):
            plt.show()
        if should_save and self.ax is None:
            plt.close(figure)
