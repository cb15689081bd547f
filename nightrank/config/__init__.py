"""The project's settings: `nightrank.yaml` as typed objects."""

from nightrank.config.loading import ConfigLike, load_config
from nightrank.config.schema import Config

__all__ = ["Config", "ConfigLike", "load_config"]
