"""Each operation of an OpenAPI 3 or Swagger 2 description, as a tool."""

from bigtool.catalog.sources.openapi.source import load

__all__ = ["load"]
