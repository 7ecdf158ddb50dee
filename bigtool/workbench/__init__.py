"""The facade: all that the pages, the command line and scripts use."""

from bigtool.workbench.bench import Workbench
from bigtool.workbench.run import Run
from bigtool.workbench.thread import Thread

__all__ = ["Run", "Thread", "Workbench"]
