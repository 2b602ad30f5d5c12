"""moto as a second witness of GetMetricData's wire format."""

import json
from datetime import datetime, timedelta, timezone

from scripts.account import NAMESPACE


def test_advise_reads_back_what_was_published(account, cli, calls):
    account.create_group("hosts", "prod", 1)
    now = datetime.now(timezone.utc).replace(second=0, microsecond=0)
    # Every quarter of an hour for eighteen hours, with room for 3 but for two points in a row.
    points = [
        {
            "MetricName": "SchedulableContainers",
            "Dimensions": [{"Name": "ClusterName", "Value": "prod"}],
            "Timestamp": now - timedelta(minutes=15 * step),
            "Value": 0 if step in (9, 10) else 3,
        }
        for step in range(1, 73)
    ]
    account.cloudwatch.put_metric_data(Namespace=NAMESPACE, MetricData=points)

    answer = json.loads(cli("advise", "prod", "--days", "1", "--json"))

    since = (now - timedelta(minutes=150)).strftime("%Y-%m-%dT%H:%M:%SZ")
    assert answer["room"]["zero"]["spells"] == [{"from": since, "seconds": 1800, "most_waiting": None}]
    assert answer["room"]["seen_percent"] == 75
    assert answer["advice"]["change"] == "raise"
    assert "GetMetricData" in calls
    assert all(call.startswith(("Describe", "List", "Get")) for call in calls)
