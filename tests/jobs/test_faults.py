"""The fault run in short. `python -m benchmarks faults` is the whole of it, on the real tasks."""

import pytest

from benchmarks.rig.fault_run import FaultRun, fault_free_outcomes
from benchmarks.rig.stand_in_jobs import sharded, single


@pytest.mark.parametrize("distributed", [False, True], ids=["embedded-folder", "rq-bucket"])
def test_faults_change_no_outcome(api, launch, distributed, request):
    redis = request.getfixturevalue("own_redis") if distributed else None
    store_url = request.getfixturevalue("store_url") if distributed else None
    kinds = [single("sleep 0.2"), sharded(2, "sleep 0.1"), single("sleep 0.1"), single("refuse")]
    requests = [kinds[seed % 4] | {"seed": seed} for seed in range(20)]
    expected = fault_free_outcomes(api, requests)
    cluster = launch(redis and redis.url, lease_seconds=2, store_url=store_url).ready()
    findings = FaultRun(cluster, redis).run(requests, expected, fault_count=5)
    assert findings.wrong == []
    assert findings.interrupted_units > 0
