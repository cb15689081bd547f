import os
from contextlib import ExitStack
from datetime import date

import pytest
from hypothesis import HealthCheck, settings

from nightrank.config import load_config
from nightrank.feature_store.history import load_history
from nightrank.feature_store.inputs import open_inputs
from nightrank.feature_store.workspace import open_workspace
from nightrank.flows.server import prefect_server as start_prefect

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL"):
    os.environ.pop(name, None)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """One real server for all the nights of a test process, which saves each its start-up."""
    home = tmp_path_factory.mktemp("prefect")
    with start_prefect(home) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(home))
        patch.setenv("PREFECT_API_URL", server.wait())
        patch.setenv("PREFECT_API_AUTH_STRING", server.password)
        yield
        from nightrank.flows.runtime import settle

        settle()


@pytest.fixture
def inputs_of():
    """Ingest a project. Each call closes the workspace that the one before it opened."""
    with ExitStack() as stack:

        def open_(config, night=None):
            stack.close()
            config = load_config(config)
            night = date.fromisoformat(night) if isinstance(night, str) else night
            return open_inputs(stack.enter_context(open_workspace(config)), config, night)

        yield open_


@pytest.fixture
def history_of(inputs_of):
    return lambda config, night=None, collapsed=(): load_history(inputs_of(config, night), collapsed)
