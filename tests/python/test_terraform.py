"""The Terraform example, applied to moto with OpenTofu, against its CloudFormation twin."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from stacks import resources

from scripts import template
from scripts.run import CLUSTER, GROUP, create_cluster
from scripts.runtime import ROOT


@pytest.mark.terraform
def test_it_creates_the_same_policy_and_alarm_as_the_cloudformation_example(account, tmp_path):
    create_cluster(account)
    prefix = Path(os.environ["TOFU_PREFIX"])
    shutil.copy(ROOT / "examples/step-scaling.tf", tmp_path)
    # conda-forge files the provider under Terraform's registry, and OpenTofu looks under its own.
    provider = tmp_path / "plugins/registry.opentofu.org/hashicorp/aws"
    (installed,) = prefix.glob("plugins/registry.terraform.io/hashicorp/aws/*/*")
    (provider / installed.parent.name).mkdir(parents=True)
    (provider / installed.parent.name / installed.name).symlink_to(installed)

    inputs = [f"-var=cluster_name={CLUSTER}", f"-var=group_name={GROUP}"]
    for step in (["fmt", "-check"], ["init", "-plugin-dir=plugins"], ["validate"], ["apply", "-auto-approve", *inputs]):
        subprocess.run([prefix / "bin/tofu", *step], cwd=tmp_path, check=True, timeout=600)

    twin = resources(template.load(ROOT / "examples/step-scaling.yaml"), ClusterName=CLUSTER, GroupName=GROUP)
    (policy,) = account.autoscaling.describe_policies()["ScalingPolicies"]
    (alarm,) = account.cloudwatch.describe_alarms()["MetricAlarms"]
    assert alarm["AlarmActions"] == [policy["PolicyARN"]]
    del twin["LowHeadroom"]["AlarmActions"]
    for created, expected in ((policy, twin["Grow"]), (alarm, twin["LowHeadroom"])):
        assert comparable({key: created.get(key) for key in expected}) == comparable(expected)


def comparable(value):
    """The same whatever the order of a list, and whether a number comes as text."""
    match value:
        case dict():
            return sorted((key, comparable(item)) for key, item in value.items())
        case list():
            return sorted(map(comparable, value))
    return str(value).removesuffix(".0")
