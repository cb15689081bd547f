"""The contributor's page, run as it is written."""

import re
import runpy
from pathlib import Path

import pandas as pd
import pytest
import yaml

import nightrank
from nightrank.components.recall import recall
from tests.projects import SMALL_SHOP, cli, lists_of, reconfigure, shop_project

PAGE = (Path(__file__).parents[1] / "docs" / "contributing.md").read_text()
FILES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL))
SETTINGS = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGE, re.DOTALL)[1])

OWN_NETWORK = """
from nightrank.components.models.deep.deepfm import DeepFM

class Doubled(DeepFM):
    def head(self, weights, projections, drop):
        return 2 * super().head(weights, projections, drop)
"""


def test_the_new_model_is_a_full_candidate_by_its_import_path(tmp_path, prefect_server):
    config = shop_project(tmp_path, **SETTINGS)
    (tmp_path / "my_models.py").write_text(FILES["my_models.py"])
    assert {each.model: each.ne < 1 for each in nightrank.run(config).candidates} == {"gbdt": True, "bayes": True}

    for mode in ("recall", "catalogue"):
        result = nightrank.run(reconfigure(config, models=["my_models:NaiveBayes"], ranking={"mode": mode}))
        assert result.champion == "my_models.NaiveBayes"
        assert len(lists_of(result)) == SMALL_SHOP.users * 20


def test_an_own_network_loads_again_as_itself_in_a_new_process(tmp_path, prefect_server):
    pytest.importorskip("torch")
    config = shop_project(tmp_path, models=[{"type": "my_network.Doubled", "max_epochs": 3}])
    (tmp_path / "my_network.py").write_text(OWN_NETWORK)
    lists = lists_of(nightrank.run(config)).head(100)
    lists[["user_id", "item_id"]].to_parquet(tmp_path / "rows.parquet")

    done = cli("predict", tmp_path / "rows.parquet", "-c", config, "--out", tmp_path / "scored.parquet")
    assert done.returncode == 0, done.stderr
    assert pd.read_parquet(tmp_path / "scored.parquet").score.tolist() == pytest.approx(lists.score.tolist(), abs=1e-5)


@pytest.mark.parametrize(
    ("path", "complaint"),
    [("nowhere.Model", 'the module "nowhere"'), ("json.JSONDecoder", "subclass of Learner"), ("json.x", '"x" in json')],
)
def test_an_import_path_that_names_no_model_is_refused(tmp_path, path, complaint):
    with pytest.raises(nightrank.ConfigError, match=complaint):
        nightrank.validate(shop_project(tmp_path, models=[path]))


def test_the_new_feature_reaches_training_and_prediction(tmp_path, prefect_server, monkeypatch):
    (tmp_path / "gap.py").write_text(FILES["popularity_gap.py"])
    source = runpy.run_path(str(tmp_path / "gap.py"))["PopularityGap"]
    monkeypatch.setattr(recall, "PAIR_FEATURES", [*recall.PAIR_FEATURES, source])
    config = shop_project(tmp_path / "shop")
    lists_of(nightrank.run(config))[["user_id", "item_id"]].to_parquet(tmp_path / "rows.parquet")

    gaps = nightrank.predict(config, tmp_path / "rows.parquet", features=True)["popularity_gap"].to_pandas()
    assert gaps.min() < 0 < gaps.max()
    monkeypatch.undo()
    with pytest.raises(nightrank.ModelError, match="popularity_gap"):
        nightrank.predict(config, tmp_path / "rows.parquet")
