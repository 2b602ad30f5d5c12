"""Made-up workloads for the simulator: `workloads.py NAME [DAYS [SCALE [SEED]]]` prints one as CSV.

examples/trace.csv is `workloads.py shop 3`.
"""

import math
import random
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

HOUR = 3600
DAY = 24 * HOUR


class Task(NamedTuple):
    start: int
    duration: int
    cpu: int
    memory: int
    family: str


class Kind(NamedTuple):
    family: str
    cpu: int
    memory: int
    median_seconds: int

    def task(self, rng: random.Random, start: float, spread: float = 0.7) -> Task:
        duration = math.ceil(self.median_seconds * rng.lognormvariate(0, spread))
        return Task(int(start), duration, self.cpu, self.memory, self.family)


API = Kind("api", 1024, 2048, 0)
THUMBNAIL = Kind("thumbnail", 512, 1024, 300)
WORKER = Kind("worker", 1024, 4096, 1500)
REPORT = Kind("report", 2048, 6144, 2400)
BUILD = Kind("build", 2048, 4096, 480)
ETL = Kind("etl", 2048, 7168, 1800)


def arrivals(rng: random.Random, days: int, per_day: float, swing: float = 0) -> Iterator[float]:
    """Poisson arrivals, whose rate swings by this share around its mean and peaks at 14:00."""
    time = 0.0
    while (time := time + rng.expovariate(per_day * (1 + swing) / DAY)) < days * DAY:
        if rng.random() * (1 + swing) < 1 + swing * math.cos(2 * math.pi * (time - 14 * HOUR) / DAY):
            yield time


def services(days: int, scale: int) -> list[Task]:
    return [Task(0, days * DAY, API.cpu, API.memory, API.family)] * (44 * scale)


def waves(rng: random.Random, days: int, scale: int) -> Iterator[Task]:
    """Jobs of three sizes, 250 a day, nine times as many by day as by night."""
    for start in arrivals(rng, days, 250 * scale, swing=0.8):
        yield rng.choices([THUMBNAIL, WORKER, REPORT], [3, 5, 2])[0].task(rng, start)


def bursts(rng: random.Random, days: int, scale: int) -> Iterator[Task]:
    """Forty times a day, 1 to 12 builds within two minutes."""
    for start in arrivals(rng, days, 40 * scale, swing=0.5):
        for _ in range(rng.randint(1, 12)):
            yield BUILD.task(rng, start + rng.uniform(0, 120))


def batches(rng: random.Random, days: int, scale: int) -> Iterator[Task]:
    """Every six hours, 40 to 80 tasks in the same second."""
    for start in range(2 * HOUR, days * DAY, 6 * HOUR):
        for _ in range(rng.randint(40, 80) * scale):
            yield ETL.task(rng, start + 17, spread=0.3)


def shop(rng: random.Random, days: int, scale: int) -> Iterator[Task]:
    """Waves twice as high, and a small batch each night."""
    yield from waves(rng, days, 2 * scale)
    for start in range(2 * HOUR, days * DAY, DAY):
        for _ in range(8 * scale):
            yield ETL.task(rng, start + 17, spread=0.3)


WORKLOADS: dict[str, Callable[[random.Random, int, int], Iterator[Task]]] = {
    "waves": waves,
    "bursts": bursts,
    "batches": batches,
    "shop": shop,
}


def csv(name: str, days: int = 30, scale: int = 1, seed: int = 1) -> str:
    """The workload, on top of services that run throughout."""
    tasks = sorted([*services(days, scale), *WORKLOADS[name](random.Random(seed), days, scale)])
    return "".join(",".join(map(str, row)) + "\n" for row in [Task._fields, *tasks])


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in WORKLOADS:
        sys.exit(f"usage: workloads.py {'|'.join(WORKLOADS)} [DAYS [SCALE [SEED]]]")
    sys.stdout.write(csv(sys.argv[1], *map(int, sys.argv[2:5])))
