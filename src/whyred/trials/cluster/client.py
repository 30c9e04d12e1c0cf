"""Send trials to the workers of a Dask cluster."""

import logging
import os
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from functools import partial
from typing import Any

import distributed
from msgspec.structs import replace

from whyred.core.errors import OutOfBudget, UsageError
from whyred.core.ids import function_of
from whyred.trials.cluster import comparison, worker
from whyred.trials.cluster.batches import Batch, Batches
from whyred.trials.model.suite import Suite
from whyred.trials.model.trial import Outcome, Trial
from whyred.trials.resources.lock import MachineLock
from whyred.trials.runners.python.runner import PythonRunner
from whyred.trials.saved import Listing

TIMEOUT, TICK, RECOUNT_EVERY, RECOUNT_IF_LOST = 10, 0.05, 2, 30  # Seconds
LOST = (OSError, RuntimeError, distributed.KilledWorker, distributed.client.ClosedClientError)
MISMATCH = "give it the same checkout and packages, and start it in that checkout"


class Cluster:
    def __init__(self, address: str, runner: PythonRunner) -> None:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)  # Our notes replace its logs.
        self.runner, self.name = runner, f"whyred-{uuid.uuid4().hex}"
        self.notes: dict[str, None] = {}
        self.threads, self.next_count = 0, 0.0
        self.is_registered = self.has_answered = False
        self.batches = Batches(self._submit)
        connect: Any = distributed.Client
        try:
            self.client = connect(address, timeout=TIMEOUT, set_as_default=False)
        except (OSError, ValueError) as error:
            hint = "start one with `dask scheduler`, or leave out --scheduler"
            raise UsageError(f"no Dask scheduler answers at {address}: {error}", hint) from None
        runner.lock.mutex = MachineLock(self.name)

    @property
    def width(self) -> int:
        """Enough trials for each worker thread to have its next batch waiting."""
        return 2 * self.threads * self.batches.size

    def join(self, suite: Suite, listing: Listing) -> None:
        """Have each worker compare its checkout and environment with ours, then collect."""
        setup = self.runner.setup
        plugin = worker.ClusterWorker(
            self.name,
            setup,
            os.path.relpath(os.getcwd(), setup.project),
            self.runner.hash_seed,
            comparison.file_facts(setup.project, comparison.compared_files(setup.project, listing)),
            comparison.environment_facts(setup.python),
            set(map(function_of, suite.tests)) | set(suite.conftests),
            self.runner.limits.for_collection(),
        )
        try:
            self.client.wait_for_workers(1, timeout=TIMEOUT)
        except TimeoutError:
            raise UsageError("the Dask scheduler has no workers", "start `dask worker`") from None
        seconds = TIMEOUT + self.runner.limits.for_collection()
        self.is_registered = True
        try:
            _within(TIMEOUT, lambda: self.client.register_plugin(plugin, self.name))
            warm_up = partial(self.client.run, worker.warm_up, self.name, on_error="return")
            answers = _within(seconds, warm_up)
        except TimeoutError:
            message = f"a worker had not collected the tests after {seconds:.0f} s"
            raise UsageError(message, "try `pytest --collect-only` on each") from None
        except Exception as error:  # Whatever unpickling our plugin raised over there
            hint = "install this version of whyred[dask] for the scheduler and for each worker"
            raise UsageError(f"the cluster cannot run whyred: {error}", hint) from None
        for address, answer in sorted(answers.items()):
            if isinstance(answer, str):
                message = f"the worker at {address} is not like this machine: {answer}"
                raise UsageError(message, MISMATCH)
        self._count_threads()

    def run(self, trial: Trial, stop: threading.Event) -> Outcome | None:
        """Return None if it has to run here. Dask gives a lost worker's trials to another."""
        runner = self.runner
        has_checkpoint = trial.resume and runner.factory.checkpoint_for(trial)
        if has_checkpoint or not self._count_threads():
            return None
        trial = replace(trial, start=runner.start_of(trial))
        addresses = {
            test: runner.addresses[test] for test in trial.order if test in runner.addresses
        }
        remote = worker.RemoteTrial(trial, addresses, runner.limits.about(trial.order))
        batch, place = self.batches.join(remote)
        try:
            answer = self._await(batch, stop)[place]
        except (CancelledError, OutOfBudget):
            if stop.is_set() or runner.budget.left <= 0:
                raise
            return None
        except LOST:
            return None
        finally:
            self.batches.leave(batch)
        if isinstance(answer, str):  # It has joined, or its checkout has changed, since we began.
            self.notes[f"Some trials ran here instead, since {answer}"] = None
            return None
        if answer:
            self.has_answered = True
            runner.limits.learn(answer[1])
        return answer[0] if answer else None

    def close(self) -> None:
        with suppress(Exception):  # The scheduler may have gone.
            if self.is_registered and self.client.status == "running":
                _within(TIMEOUT, lambda: self.client.unregister_worker_plugin(self.name))
        with suppress(Exception):
            _within(3, lambda: self.client.close(timeout=2))
        MachineLock(self.name).remove()

    def _submit(self, trials: list[worker.RemoteTrial]) -> Any:
        # Dask would otherwise answer all repeats of a trial with one run.
        return self.client.submit(
            worker.run_batch, self.name, worker.TrialBatch(trials), pure=False
        )

    def _await(self, batch: Batch, stop: threading.Event) -> Any:
        while not batch.is_done.wait(TICK):
            if stop.is_set() or not self._count_threads():
                raise CancelledError
            self.runner.budget.check()
        return batch.answers(TIMEOUT)

    def _count_threads(self) -> int:
        if time.monotonic() > self.next_count:
            self.next_count, threads = time.monotonic() + RECOUNT_EVERY, 0
            with suppress(Exception):
                if self.client.status == "running":
                    threads = sum(_within(TIMEOUT, self.client.nthreads).values())
            if threads < self.threads:
                where = "on the others" if threads else "here"
                self.notes[f"The cluster lost a worker; its trials ran again {where}."] = None
            self.threads = threads
            self.next_count = time.monotonic() + (RECOUNT_EVERY if threads else RECOUNT_IF_LOST)
        return self.threads


def _within(seconds: float, call: Callable[[], Any]) -> Any:
    """Abandon the call with TimeoutError, since Dask waits for ever on a frozen peer."""
    future = Future[Any]()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future.result(seconds)
