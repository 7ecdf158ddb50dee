"""Find tools by keywords and by meaning. docs/search.md has the method and the figures."""

from bigtool.catalog.search.embedder import default_embedder
from bigtool.catalog.search.evaluation import Miss, Report, evaluate
from bigtool.catalog.search.index import Index, Progress

__all__ = ["Index", "Miss", "Progress", "Report", "default_embedder", "evaluate"]
