"""The command line against moto."""

import json
import re

from test_pass import COUNT, WEBS_THAT_FIT

from scripts.run import CLUSTER, GROUP, create_cluster


def test_run_publishes_as_the_function_does(account, cli):
    create_cluster(account)
    assert json.loads(cli("run", "--json"))["clusters"][0]["schedulable_containers"] == COUNT
    assert account.published("SchedulableContainers", ClusterName=CLUSTER) == COUNT
    assert account.published("FailedClusters", FunctionName="cli") == 0


def test_explain_names_the_count_and_the_limiting_task_and_only_reads(account, cli, calls):
    create_cluster(account)
    lead = cli("explain", CLUSTER).split("\n\n")[0]
    assert str(COUNT) in lead
    assert "worker" in lead
    assert {call.startswith(("List", "Describe")) for call in calls} == {True}


def test_fit_gates_a_pipeline(account, cli):
    create_cluster(account)
    assert json.loads(cli("fit", CLUSTER, "web", "--at-least", str(WEBS_THAT_FIT), "--json"))["fits"] == WEBS_THAT_FIT
    cli("fit", CLUSTER, "web", "--at-least", str(WEBS_THAT_FIT + 1), status=1)


def test_a_snapshot_explains_as_the_account_does_without_a_call(account, cli, calls, tmp_path):
    create_cluster(account)
    live = cli("explain", CLUSTER, "--json")
    (tmp_path / "prod.json").write_text(cli("snapshot", CLUSTER))
    calls.clear()
    saved = cli("explain", CLUSTER, "--json", "--snapshot", tmp_path / "prod.json")
    # Each says when it was read.
    times = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z")
    assert times.sub("", saved) == times.sub("", live)
    assert calls == []


def test_a_script_reserves_and_releases(account, cli):
    create_cluster(account, aot_scaling="out")
    reserve = ("reserve", CLUSTER, "web", "--id", "nightly", "--wait", "--count")
    cli(*reserve, str(WEBS_THAT_FIT), ALLOW_SCALING="true")
    assert "MaxSize" in cli(*reserve, "1000", status=1, ALLOW_SCALING="true")
    assert json.loads(cli("release", CLUSTER, "--id", "nightly", "--json", ALLOW_SCALING="true"))["released"]


def test_cleanup_leaves_the_tags_and_attributes_as_they_were(account, cli):
    instances = account.create_group(GROUP, CLUSTER, 2, aot_scaling="auto", aot_headroom="0")

    def state():
        records = account.ecs.describe_container_instances(cluster=CLUSTER, containerInstances=instances)
        attributes = [record["attributes"] for record in records["containerInstances"]]
        return account.autoscaling.describe_tags()["Tags"], attributes

    tags, attributes = state()
    cli("run", ALLOW_SCALING="true")
    assert state()[0] != tags
    assert state()[1] != attributes
    cli("cleanup", CLUSTER)
    assert state() == (tags, attributes)
