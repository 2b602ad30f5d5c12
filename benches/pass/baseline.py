"""What a user would write instead: boto3, correct paging, and a count by CPU and memory alone."""

import http.client
import json
import os
from collections.abc import Iterator
from typing import Any

import boto3

autoscaling = boto3.client("autoscaling")
ecs = boto3.client("ecs")
cloudwatch = boto3.client("cloudwatch")


def tagged_clusters() -> set[str]:
    pages = autoscaling.get_paginator("describe_auto_scaling_groups").paginate(
        Filters=[{"Name": "tag:aot_schedulable", "Values": ["yes"]}]
    )
    groups = (group for page in pages for group in page["AutoScalingGroups"])
    return {tag["Value"] for group in groups for tag in group["Tags"] if tag["Key"] == "cluster_name"}


def task_sizes(cluster: str) -> Iterator[tuple[int, int]]:
    for page in ecs.get_paginator("list_tasks").paginate(cluster=cluster):
        if page["taskArns"]:
            for task in ecs.describe_tasks(cluster=cluster, tasks=page["taskArns"])["tasks"]:
                yield int(task["cpu"]), int(task["memory"])


def free_sizes(cluster: str) -> Iterator[tuple[int, int]]:
    for page in ecs.get_paginator("list_container_instances").paginate(cluster=cluster, status="ACTIVE"):
        if arns := page["containerInstanceArns"]:
            described = ecs.describe_container_instances(cluster=cluster, containerInstances=arns)
            for instance in described["containerInstances"]:
                free = {resource["name"]: resource["integerValue"] for resource in instance["remainingResources"]}
                yield free["CPU"], free["MEMORY"]


def count(cluster: str) -> int:
    sizes = list(task_sizes(cluster))
    cpu = max((cpu for cpu, _ in sizes), default=1)
    memory = max((memory for _, memory in sizes), default=1)
    return sum(min(free_cpu // cpu, free_memory // memory) for free_cpu, free_memory in free_sizes(cluster))


def handler(_event: Any) -> dict[str, int]:
    counts = {cluster: count(cluster) for cluster in tagged_clusters()}
    cloudwatch.put_metric_data(
        Namespace="Baseline",
        MetricData=[
            {"MetricName": "SchedulableContainers", "Dimensions": [{"Name": "ClusterName", "Value": name}], "Value": n}
            for name, n in counts.items()
        ],
    )
    return counts


def serve() -> None:
    """Stands in for Lambda's Python runtime, and does less than it."""
    api = http.client.HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
    while True:
        api.request("GET", "/2018-06-01/runtime/invocation/next")
        invocation = api.getresponse()
        answer = handler(json.load(invocation))
        request_id = invocation.headers["Lambda-Runtime-Aws-Request-Id"]
        api.request("POST", f"/2018-06-01/runtime/invocation/{request_id}/response", json.dumps(answer).encode())
        api.getresponse().read()


if __name__ == "__main__":
    serve()
