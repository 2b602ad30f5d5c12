"""An Airflow 3 DAG that reserves room with ecs-headroom, runs as many tasks as fit, aggregates, and releases.

The connection's role needs iam/batch-caller.json. For awsvpc tasks, add a network_configuration to RUN_TASK.
"""

import hashlib
import json
from datetime import datetime, timedelta, timezone
from typing import Any

from airflow.providers.amazon.aws.hooks.lambda_function import LambdaHook
from airflow.providers.amazon.aws.operators.ecs import EcsRunTaskOperator
from airflow.sdk import DAG, Param, PokeReturnValue, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

FUNCTION = "ecs-headroom"
CLUSTER = "prod"
FAMILY = "report"
CONTAINER = "report"
PATIENCE = timedelta(minutes=15)

RUN_TASK: dict[str, Any] = {
    "cluster": CLUSTER,
    "task_definition": FAMILY,
    "launch_type": "EC2",
    # RunTask is rate limited, and another task may have taken the room for a moment.
    "retries": 2,
    "retry_delay": timedelta(seconds=30),
}


def headroom(action: str, **fields: object) -> Any:
    """Sends an event about this run's reservation to the function, and returns its answer."""
    run = get_current_context()["dag_run"]
    # One id per run, whatever characters the run's own id has.
    reservation = hashlib.sha256(f"{run.dag_id}/{run.run_id}".encode()).hexdigest()[:32]
    # With a reserved concurrency of 1, the function is throttled whenever a pass is running.
    hook = LambdaHook(config={"retries": {"mode": "standard", "max_attempts": 12}})
    event = {"action": action, "cluster": CLUSTER, "id": reservation, **fields}
    response = hook.invoke_lambda(function_name=FUNCTION, payload=json.dumps(event))
    answer = json.load(response["Payload"])
    if "FunctionError" in response:
        raise RuntimeError(f"{action} failed: {answer['errorMessage']}")
    return answer


def told(**variables: object) -> dict[str, Any]:
    """The overrides that give the container these environment variables."""
    environment = [{"name": name, "value": str(value)} for name, value in variables.items()]
    return {"containerOverrides": [{"name": CONTAINER, "environment": environment}]}


@task.sensor(poke_interval=30, mode="reschedule", retries=2, retry_delay=timedelta(seconds=30))
def reserve() -> PokeReturnValue:
    """Repeats the reservation until no more room is coming. Returns how many tasks to run."""
    context = get_current_context()
    count = context["params"]["count"]
    room = headroom("reserve", task=FAMILY, count=count)
    run = context["dag_run"]
    late = datetime.now(timezone.utc) - (run.start_date or run.run_after) > PATIENCE
    # A batch that cannot have all its room still waits for the part that is on its way.
    hopeless = room["blocked"] and not room["coming"]
    if not (room["ready"] or hopeless or late):
        return PokeReturnValue(is_done=False)
    if room["fits"] == 0:
        raise AirflowFailException(f"No room for {FAMILY} in {CLUSTER}: {room}")
    return PokeReturnValue(is_done=True, xcom_value=min(room["fits"], count))


@task
def each_shard(shards: int) -> list[dict[str, Any]]:
    return [told(STEP="shard", SHARD=shard, SHARDS=shards) for shard in range(1, shards + 1)]


@task(retries=2, retry_delay=timedelta(seconds=30))
def release() -> None:
    headroom("release")


with DAG(
    "ecs_batch",
    schedule=None,
    params={"count": Param(200, type="integer", minimum=1, maximum=1000)},
    # Airflow's own `parallelism` (32 by default) and the pool's slots must allow as many.
    max_active_tasks=1000,
):
    shards = reserve()
    run_shards = EcsRunTaskOperator.partial(task_id="run_shards", **RUN_TASK).expand(overrides=each_shard(shards))
    aggregate = EcsRunTaskOperator(task_id="aggregate", overrides=told(STEP="aggregate", SHARDS=shards), **RUN_TASK)
    # A teardown runs however the work ended, and does not hide that it failed.
    run_shards >> aggregate >> release().as_teardown()
