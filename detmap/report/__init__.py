"""Results as files: tables, plots, an HTML report, and pictures with their errors drawn in."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detmap.report.write import write_outcomes, write_overlays, write_plots, write_report

__all__ = ["write_outcomes", "write_overlays", "write_plots", "write_report"]


def __getattr__(name: str) -> Any:
    """Writing a plain CSV file must not import the whole analysis."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from detmap.report import write

    return getattr(write, name)
