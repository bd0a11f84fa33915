"""A plan is a fit that pauses where it needs trees, so that those of many fits can be batched.

It is a generator that yields the jobs for which it waits. `scheduler.run` does them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from time import perf_counter
from typing import Any, NamedTuple, Self, TypeAlias, TypeVar

from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")
Plan: TypeAlias = Generator[list["Job"], None, Result]


class Job(ABC):
    """Work that may be done together with jobs of the same `batch_key`."""

    batch_key: Hashable
    length = 1  # trees or rounds
    #: Equal for jobs that differ only in length. Their results are prefixes of the longest's.
    prefix_key: Hashable = None

    def __init__(self) -> None:
        self.is_done, self.seconds = False, 0.0
        self.result: Any = None
        self.error: Exception | None = None
        self.listeners: list[Callable[[float], object]] = []

    def report(self, amount: float) -> None:
        """Report that so many more of the job's trees or rounds are done."""
        for listener in self.listeners:
            listener(amount)

    def end(self, result: Any, error: Exception | None, seconds: float) -> None:
        self.is_done, self.result, self.error, self.seconds = True, result, error, seconds

    def end_as_prefix(self, longer: "Job") -> None:
        """End with the first part of a longer job's result."""
        raise NotImplementedError  # only a job with a `prefix_key` is asked

    @classmethod
    @abstractmethod
    def do(cls, jobs: Sequence[Self]) -> None:
        """End the first job, and as many of the next as suits."""


class Call(Job):
    """A function for joblib, with arguments that are made when it is their turn."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Callable[[], tuple[Any, ...]],
        n_jobs: int | None,
    ) -> None:
        super().__init__()
        self._function, self._arguments, self._n_jobs = function, arguments, n_jobs
        self.batch_key = Call, n_jobs

    @classmethod
    def do(cls, jobs: Sequence[Self]) -> None:
        calls = (delayed(_called)(job._function, *job._arguments()) for job in jobs)
        outcomes = Parallel(jobs[0]._n_jobs)(calls)
        for job, outcome in zip(jobs, outcomes, strict=True):
            job.end(*outcome)
            job.report(1)


def _called(function: Callable[..., Any], *arguments: Any) -> tuple[Any, Exception | None, float]:
    start = perf_counter()
    try:
        return function(*arguments), None, perf_counter() - start
    except Exception as error:
        return None, error, perf_counter() - start


def result_of(job: Job, listener: Callable[[float], object] | None = None) -> Plan[Any]:
    """Wait for a job, and return its result or raise its error."""
    if listener is not None:
        job.listeners.append(listener)
    while not job.is_done:
        yield [job]
    if job.error is not None:
        raise job.error
    return job.result


def together(plans: Iterable[Plan[Result]], most_open: int = 2**62) -> Plan[list[Result]]:
    """Interleave plans, and list their results. One that is not open yet holds no memory."""
    waiting, results = enumerate(plans), {}
    running: dict[int, Plan[Result]] = {}

    def advance(number: int) -> list[Job]:
        try:
            return next(running[number])
        except StopIteration as stop:
            results[number] = stop.value
            del running[number]
            return []

    try:
        while True:
            jobs = [job for number in list(running) for job in advance(number)]
            while len(running) < most_open and (entry := next(waiting, None)):
                running[entry[0]] = entry[1]
                jobs += advance(entry[0])
            if not running:
                return [results[number] for number in range(len(results))]
            yield jobs
    finally:
        for plan in running.values():
            plan.close()


def most_open_plans(n_rows: int) -> int:
    """How many plans to interleave, given that each keeps a few numbers for every row."""
    return max(8, min(256, 2**25 // max(n_rows, 1)))


class Attempt(NamedTuple):
    """How a plan ended."""

    result: Any
    error: Exception | None
    seconds: float  # spent in the plan, plus its share of the batches that it was in


def attempt(plan: Plan[Any], report: Callable[[float], object]) -> Plan[Attempt]:
    """Catch a plan's error and time it. What is reported adds up to 1."""
    seen: set[Job] = set()
    seconds, reported, first_length = 0.0, 0.0, 0

    def listen(amount: float) -> None:
        nonlocal reported
        share = min(amount / first_length, 1 - reported)
        reported += share
        report(share)

    try:
        while True:
            start = perf_counter()
            try:
                jobs = next(plan)
            except StopIteration as stop:
                result, failure = stop.value, None
                break
            except Exception as error:
                result, failure = None, error
                break
            finally:
                seconds += perf_counter() - start
            first_length = first_length or max(1, sum(job.length for job in jobs))
            for job in set(jobs) - seen:
                job.listeners.append(listen)
            seen.update(jobs)
            yield jobs
            ended = {job for job in seen if job.is_done}  # which must not keep their results alive
            seconds, seen = seconds + sum(job.seconds for job in ended), seen - ended
    finally:
        plan.close()
    report(1 - reported)
    return Attempt(result, failure, seconds)


def reporting(plan: Plan[Result], report: Callable[[float], object]) -> Plan[Result]:
    """The same plan, reporting progress that adds up to 1."""
    result, error, _ = yield from attempt(plan, report)
    if error is not None:
        raise error
    return result
