"""Finding, before any work starts, the mistakes in a config that only the upper layers can see."""

from nightrank.config import Config


def check_names(config: Config) -> None:
    from nightrank.components.models.catalog import build_models
    from nightrank.components.recall.recall import wanted_channels
    from nightrank.feature_store.streams import streams_of

    build_models(config.models, config.root)
    wanted_channels(config)
    streams_of(config)
