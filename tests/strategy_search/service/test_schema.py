"""Requests made up from the OpenAPI description never bring a server error."""

from unittest.mock import patch

import pytest
import schemathesis
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from strategy_search.storage import runs
from strategy_search.tasks.registry import NAMED
from tests.support.service import TOKEN, submit_dots, upload


@pytest.fixture(autouse=True)
def _no_benchmark_is_downloaded():
    with patch.dict(NAMED, clear=True):
        yield


def test_what_generated_clients_and_probes_rely_on(api):
    paths = api.get("/openapi.json").json()["paths"]
    assert {operation["operationId"] for methods in paths.values() for operation in methods.values()} == {
        *(
            "list_profiles",
            "upload",
            "list_tables",
            "estimate",
            "submit",
            "list_runs",
            "inspect",
            "follow",
            "cancel",
            "resume",
        ),
        *("run_token", "brief", "try_strategy", "stop_trying", "results", "compare", "answer"),
        *("export", "caps", "spend", "spend_as_csv", "health", "metrics"),
    }
    assert "503" in paths["/api/uploads"]["post"]["responses"]
    assert api.head("/healthz", headers={"Authorization": ""}).status_code == 200


@pytest.mark.slow
def test_no_request_brings_a_server_error(api, store, tmp_path):
    authorization = {"Authorization": f"Bearer {TOKEN}"}
    schema = schemathesis.openapi.from_asgi("/openapi.json", api.app, headers=authorization)
    run_id = submit_dots(api, tmp_path)
    sums = upload(api, "question,answer\n" + "".join(f"{n}+1?,{n + 1}\n" for n in range(40)), "sums.csv").json()
    statuses = set()

    for operation in (result.ok() for result in schema.get_all_operations()):
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @hypothesis_settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
        @given(case=cases if operation.method == "post" else operation.as_strategy(), real=st.booleans())
        def check(case, real):
            # Made-up ids alone would never get past the first look-up.
            if real and "{run}" in case.path:
                case.path_parameters["run"] = run_id
            if real and case.path in ("/api/runs", "/api/estimates") and isinstance(case.body, dict):
                case.body |= sums | {"task": None, "profile": None, "metric": None}
            # Following a run that is queued would never end.
            if runs.get(store, run_id).status == "queued":
                api.post(f"/api/runs/{run_id}/cancel")
            statuses.add(case.call_and_validate(headers=authorization, checks=[not_a_server_error]).status_code)

        check()
    assert {200, 404, 422} <= statuses
