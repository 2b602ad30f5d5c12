"""Writes a made-up history, as `estimate --save` would: `history.py shop|account|large|forty`.

With `csv` after that, it writes the first cluster's tasks as a trace instead.
examples/history.json is `shop`, and examples/services.csv is `shop csv`. The prices are made up too.
"""

import json
import math
import random
import sys
from typing import Any, NamedTuple

Json = dict[str, Any]
DAEMONS = {"cpu": 128, "memory": 300, "gpus": 0}
SIZES = [(256, 512), (512, 1024), (1024, 2048), (256, 1024), (512, 2048), (1024, 1536)]
NAMES = ["api", "web", "search", "cart", "mail", "images"]
# What a vCPU and a GiB cost in each generation and maker.
RATES = {"5": 1.0, "6i": 1.0, "6a": 0.9, "7i": 1.05, "6g": 0.8, "7g": 0.85}
SERIES = {"c": 2, "m": 4, "r": 8}
VCPUS = {"large": 2, "xlarge": 4, "2xlarge": 8, "4xlarge": 16}


class Cluster(NamedTuple):
    name: str
    services: int
    peak: int
    """The most tasks of a service."""
    days: int
    instance: str = "m5.xlarge"
    min_size: int = 0


def offers() -> list[Json]:
    return [
        {
            "name": f"{series}{kind}.{size}",
            "size": {"cpu": 1024 * vcpus, "memory": 1024 * vcpus * gib, "gpus": 0},
            "arm": kind.endswith("g"),
            "windows": False,
            "current": True,
            "on_demand": round(rate * vcpus * (0.034 + 0.004 * gib), 4),
            "spot": None,
        }
        for series, gib in SERIES.items()
        for kind, rate in RATES.items()
        for size, vcpus in VCPUS.items()
    ]


def counts(cluster: Cluster, dice: random.Random) -> list[int]:
    """By the minute: a daily wave that target tracking follows, and a deployment now and then."""
    peak, late = dice.randint(cluster.peak // 3, cluster.peak), dice.randrange(180)
    found: list[int] = []
    for quarter in range(cluster.days * 96):
        wave = 0.4 + 0.6 * max(0, math.sin(math.pi * ((15 * quarter - late) % 1440 / 60 - 6) / 16))
        found += [max(2, round(peak * wave * dice.uniform(0.95, 1.05)))] * 15
    for start in dice.sample(range(60, len(found) - 5), cluster.days // 2):
        found[start : start + 4] = [count + count // 4 + 1 for count in found[start : start + 4]]
    return found[late % 15 :] + found[-1:] * (late % 15)


def service(at: int, each_minute: list[int]) -> Json:
    cpu, memory = SIZES[at % len(SIZES)]
    steps = [[minute, n] for minute, n in enumerate(each_minute) if minute == 0 or n != each_minute[minute - 1]]
    name = NAMES[at % len(NAMES)] + (f"-{at // len(NAMES)}" if at >= len(NAMES) else "")
    smaller = {"smaller": {"cpu": cpu * 5 // 8, "memory": memory * 3 // 4}} if at % 3 == 2 else {}
    return {"name": name, "size": {"cpu": cpu, "memory": memory}, "movable": True, "tasks": steps, **smaller}


def history(cluster: Cluster) -> Json:
    dice = random.Random(cluster.name)
    tasks = [counts(cluster, dice) for _ in range(cluster.services)]
    offer = next(one for one in offers() if one["name"] == cluster.instance)
    free = {
        "cpu": offer["size"]["cpu"] - DAEMONS["cpu"],
        "memory": offer["size"]["memory"] * 96 // 100 - DAEMONS["memory"],
    }
    hours = range(0, cluster.days * 1440, 60)
    reserved = [
        [
            sum(SIZES[at % len(SIZES)][of] * sum(own[hour : hour + 60]) for at, own in enumerate(tasks)) // 60
            for of in (0, 1)
        ]
        for hour in hours
    ]
    # Tasks that spread leave few instances empty, so the group follows the demand only part of the way down.
    filled = [max(cpu / free["cpu"], memory / free["memory"]) for cpu, memory in reserved]
    ran = [max(cluster.min_size, math.ceil(0.55 * max(filled) + 0.6 * now)) for now in filled]
    record = {
        **{"id": "", "ec2_id": "", "status": "active", "connected": True, "version": 0, "task_count": 0},
        **{"registered_at": "2026-03-01T00:00:00Z", "registered": free, "free": free},
        "attributes": {"ecs.instance-type": cluster.instance},
    }
    group = {
        "name": f"{cluster.name}-hosts",
        "tags": {},
        "min": cluster.min_size,
        "max": 200,
        "desired": 0,
        "members": [],
    }
    pool = {
        "group": {**group, "zones": ["a", "b", "c"], "controls": {"managed_scaling": cluster.min_size == 0}},
        "kinds": [record],
        "hosts": [{"kind": 0, "zone": at % 3, "jobs": []} for at in range(ran[0])],
    }
    kind = {"spot": False, "price": offer["on_demand"], "daemons": DAEMONS, "daemon_interfaces": 0, "hours": ran}
    fleet = {
        "groups": [{"pool": pool, "kinds": [kind], "unsure_hours": 0}],
        **{
            "placement": "spread",
            "boot_seconds": 150,
            "peak_instances": max(ran),
            "standalone": [],
            "earlier_hours": 0,
        },
        "reserved": [
            [cpu + n * DAEMONS["cpu"], memory + n * DAEMONS["memory"]]
            for (cpu, memory), n in zip(reserved, ran, strict=True)
        ],
        "used": [[round(cpu * dice.uniform(0.4, 0.5)), round(memory * 0.6)] for cpu, memory in reserved],
        "offers": offers(),
        "is_guessed": False,
    }
    return {
        **{"version": 2, "cluster": cluster.name, "from": "2026-03-02T00:00:00Z", "minutes": cluster.days * 1440},
        "services": [service(at, own) for at, own in enumerate(tasks)],
        **{"notes": ["Prices, history and the cluster itself are made up."], "fleet": fleet, "obstacles": []},
    }


def trace(past: Json) -> str:
    dice, rows = random.Random(0), ["start,duration,cpu,memory,family,service"]
    for one in past["services"]:
        running: list[int] = []
        for minute, count in [*one["tasks"], [past["minutes"], 0]]:
            now = max(0, 60 * minute - 30)
            while len(running) > count:
                start = running.pop(dice.randrange(len(running)))
                rows.append(f"{start},{now - start},{one['size']['cpu']},{one['size']['memory']},{one['name']},1")
            running += [now] * (count - len(running))
    return "\n".join(rows)


SHOP = Cluster("shop", 6, 24, 3)
EXAMPLES = {
    "shop": [SHOP],
    "account": [SHOP, Cluster("staging", 6, 6, 3, min_size=8), Cluster("ads", 3, 30, 3, "r5.xlarge")],
    "large": [Cluster("large", 60, 18, 14, "m5.2xlarge")],
    "forty": [Cluster(f"team-{at}", 2, 6 + at // 4, 2, min_size=at % 5) for at in range(40)],
}

if __name__ == "__main__":
    found = [history(cluster) for cluster in EXAMPLES[sys.argv[1]]]
    saved = json.dumps(found if len(found) > 1 else found[0], separators=(",", ":"))
    print(trace(found[0]) if sys.argv[2:] == ["csv"] else saved)
