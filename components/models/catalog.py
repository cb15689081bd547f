"""Every model that a config can name."""

import importlib
from collections.abc import Iterator, Mapping
from typing import Any

from nightrank.components.models.blend import Blend
from nightrank.components.models.learner import Learner
from nightrank.config.loading import parse_settings
from nightrank.config.schema import ModelSpec
from nightrank.errors import ConfigError, did_you_mean

_PLACES = {
    "lr": "lr.LogisticRegression",
    "ftrl": "ftrl.Ftrl",
    "poly2": "poly2.Poly2",
    "fm": "fm.FactorisationMachine",
    "ffm": "ffm.FieldAwareFM",
    "mlr": "mlr.MixedLogisticRegression",
    "lorentz_fm": "lorentz_fm.LorentzFM",
    "gbdt": "gbdt.Trees",
    "gbdt_lr": "gbdt_lr.TreesThenLogisticRegression",
    "random_forest": "random_forest.RandomForest",
    "fnn": "deep.fnn.Fnn",
    "wide_deep": "deep.wide_deep.WideAndDeep",
    "nfm": "deep.nfm.NeuralFM",
    "deepfm": "deep.deepfm.DeepFM",
    "xdeepfm": "deep.xdeepfm.ExtremeDeepFM",
    "dcn": "deep.dcn.DeepAndCross",
    "blend": "blend.Blend",
}


class _Models(Mapping[str, type[Learner] | type[Blend]]):
    """Each is imported when it is asked for, so that only the deep ones need PyTorch."""

    def __getitem__(self, name: str) -> type[Learner] | type[Blend]:
        try:
            return load_class(_PLACES[name])  # type: ignore[no-any-return]
        except ImportError as error:
            raise ConfigError(f"models: {name} {error}") from error

    def __contains__(self, name: object) -> bool:
        return name in _PLACES

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


MODELS = _Models()


def load_class(place: str) -> Any:
    module, _, name = place.rpartition(".")
    try:
        return getattr(importlib.import_module(f"{__package__}.{module}"), name)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ImportError(
            "needs PyTorch, the extra nightrank[deep]. From the clone, run: pip install '.[deep]'"
        ) from error


def build_models(specs: list[ModelSpec]) -> dict[str, Learner | Blend]:
    """By candidate name."""
    models: dict[str, Learner | Blend] = {}
    for spec in specs:
        if spec.type not in MODELS:
            raise ConfigError(
                f'models: there is no model "{spec.type}". There are: {", ".join(MODELS)}.'
                f"{did_you_mean(spec.type, MODELS)}"
            )
        models[spec.name] = parse_settings(MODELS[spec.type], spec.model_extra or {}, f"models.{spec.name}")
    learners = sum(isinstance(model, Learner) for model in models.values())
    if learners < 2 and learners < len(models):
        raise ConfigError("models: blend needs at least two other models to blend.")
    return models
