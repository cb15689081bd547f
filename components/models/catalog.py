"""Every model that a config can name."""

import importlib
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from nightrank.components.models.blend import Blend
from nightrank.components.models.learner import Learner
from nightrank.config.loading import parse_settings
from nightrank.config.schema import ModelSpec
from nightrank.errors import ConfigError, did_you_mean

IMPORT_PATH = r"\w+([.:]\w+)+"
_Class = TypeVar("_Class")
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
    """Each is imported when it is asked for, so that only the deep ones need PyTorch. An import path names one too."""

    def __getitem__(self, name: str) -> type[Learner] | type[Blend]:
        if name not in self:
            raise KeyError(name)
        try:
            path = f"{__package__}.{_PLACES[name]}" if name in _PLACES else name
            return Blend if name == "blend" else import_class(path, Learner)  # type: ignore[type-abstract]
        except ImportError as error:
            raise ConfigError(f"models: {name} {error}") from error

    def __contains__(self, name: object) -> bool:
        return name in _PLACES or bool(re.fullmatch(IMPORT_PATH, str(name)))

    def __iter__(self) -> Iterator[str]:
        return iter(_PLACES)

    def __len__(self) -> int:
        return len(_PLACES)


MODELS = _Models()


def import_class(path: str, base: type[_Class]) -> type[_Class]:
    """By an import path such as package.module.Class."""
    module, _, name = path.replace(":", ".").rpartition(".")
    try:
        found = getattr(importlib.import_module(module), name, None)
    except ModuleNotFoundError as error:
        if error.name == "torch":
            raise ImportError(
                "needs PyTorch, the extra nightrank[deep]. From the clone, run: pip install '.[deep]'"
            ) from error
        raise ImportError(f'needs the module "{error.name}", which is not installed or beside the config') from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ImportError(f'needs "{name}" in {module} to be a subclass of {base.__name__}')
    return found


def build_models(specs: list[ModelSpec], folder: Path | None = None) -> dict[str, Learner | Blend]:
    """By candidate name. A user's own may be in the project's `folder`."""
    if folder and any(spec.type not in _PLACES for spec in specs) and str(folder) not in sys.path:
        # After all that is installed, so that a project's own folders hide nothing.
        sys.path.append(str(folder))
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
