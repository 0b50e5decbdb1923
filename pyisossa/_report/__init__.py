"""The HTML report of a fit, and the diagram of a network. Matplotlib and Jinja load only when one is made."""

from pyisossa._report.api import plot_network, write_report

__all__ = ["plot_network", "write_report"]
