"""Doing the jobs of a plan, in batches."""

from collections.abc import Hashable
from contextlib import closing

from gpuensemble.training.scheduler.plans import Job, Plan, Result


def run(plan: Plan[Result]) -> Result:
    """Do a plan's jobs until it ends, and return its result."""
    with closing(plan):
        while True:
            try:
                jobs = next(plan)
            except StopIteration as stop:
                return stop.value
            _do_some(jobs)


def _do_some(jobs: list[Job]) -> None:
    """Do the oldest job, with those that can share its batch.

    Of jobs with one `prefix_key` only the longest is done. If it fails, the next longest is.
    """
    leaders: dict[Hashable, Job] = {}
    for job in jobs:
        if job.length > leaders.setdefault(job.prefix_key or job, job).length:
            leaders[job.prefix_key] = job
    oldest = next(iter(leaders.values()))
    type(oldest).do([job for job in leaders.values() if job.batch_key == oldest.batch_key])
    for job in jobs:
        leader = leaders[job.prefix_key or job]
        if not job.is_done and leader.is_done and leader.error is None:
            job.end_as_prefix(leader)
