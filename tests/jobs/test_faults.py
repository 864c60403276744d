"""The fault run in short. `python -m benchmarks faults` is the whole of it, on the real tasks."""

from tests.fault_run import FaultRun, fault_free_outcomes
from tests.jobs.requests import sharded, single


def test_faults_change_no_outcome(shared, launch, request):
    redis = request.getfixturevalue("own_redis") if shared.redis_url else None
    kinds = [single("sleep 0.2"), sharded(2, "sleep 0.1"), single("sleep 0.1"), single("refuse")]
    requests = [kinds[seed % 4] | {"seed": seed} for seed in range(20)]
    expected = fault_free_outcomes(shared, requests)
    cluster = launch(redis and redis.url, lease_seconds=2).ready()
    findings = FaultRun(cluster, redis).run(requests, expected, fault_count=5)
    assert findings.wrong == []
    assert findings.interrupted_units > 0
