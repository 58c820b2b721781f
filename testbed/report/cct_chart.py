"""The one chart that every run saves."""

from testbed.report.distributions import cct_chart
from testbed.report.style import paper_style
from testbed.results.store import ResultFolder


def write_cct_chart(folder: ResultFolder) -> None:
    """Save cct.png, unless no valid trial has a coflow."""
    with paper_style():
        if chart := cct_chart(folder.results):
            with folder.output.open("cct.png") as file:
                chart.figure.savefig(file, format="png", dpi=300)
