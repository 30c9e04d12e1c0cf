"""Start the user's command, and take over when it calls its suite."""

from __future__ import annotations

import runpy
import sys
import unittest
from contextlib import ExitStack
from functools import partial
from os.path import abspath, dirname, join, relpath
from traceback import print_exc
from typing import Any

from .. import failures, survey
from ..guest import Guest
from ..ids import affects, victim_of
from ..link import Job
from ..orders import OrderRunner
from . import options
from .items import Item, Recorder, UnitItems
from .loading import Loading, around_import
from .overlap import DjangoOverlap


class UnitProbe(OrderRunner):
    def __init__(self, guest: Guest, job: Job) -> None:
        super().__init__(guest, job)
        self.root, self.is_django = job["root"], job["runner"] == "django"
        self.loading = Loading(self.root, self._on_error)
        self.modules_before = set(sys.modules)
        self.items: UnitItems | None = None
        self.is_over = self.is_configured = False
        self.around_file = ExitStack()
        self.first_path = list(sys.path)

    def run(self) -> int:
        job = self.job
        overlap = DjangoOverlap(self.guest, job) if job["mode"] == "overlap" else None
        if self.is_django:
            options.control_django(job, self.link, self._configure_django)
        else:
            self._configure(options.of_unittest(job["arguments"]))
        if overlap:
            self.link.send("test", 1)
        else:
            self._install()
        status = self._run_command()
        if overlap:
            overlap.report()
        elif not self.is_over and self.loading.errors and job["mode"] == "list":
            self._configure([]) if not self.is_configured else None
            self.link.send("collected", self.listing() | {"is_aborted": True})
        elif not self.is_over and job.get("is_other_version"):
            self.link.send("not-run", f"{victim_of(job)} was not collected")
        return status

    def listing(self) -> dict[str, Any]:
        items = list({i.nodeid: i for i in self.items.all}.values()) if self.items else []
        modules = self.loading.modules | {item.file: item.module_name for item in items}
        tests = [item.nodeid for item in items]
        return {
            "tests": tests,
            "source_order": sorted(tests) if self.job["shuffle"]["django_seed"] else tests,
            "stages": _stages(items) if self.is_django else {},
            "files": list(modules),
            "modules": modules,
            "import_path": self._import_path(modules),
            "conftests": [],
            "errors": self.loading.errors,
            "uncollected": self.loading.failures,
            "mentions": survey.mentions(items, self.root),
            "definitions": survey.definitions(items, self.root) if self.job["definitions"] else {},
            **survey.packages(self.modules_before),
        }

    def _install(self) -> None:
        self.loading.install()
        if file := self.inspected_file:
            around_import(
                join(self.root, file), partial(self.begin_import, self.root), self.end_import
            )
        if self.job.get("victim_is_a_file"):
            self.link.send("test", len(self.job["order"]) - 1)
            self.around_file.enter_context(
                self.instruments.around(victim_of(self.job), is_victim=True)
            )
        call = unittest.BaseTestSuite.__call__

        def take_over(suite: Any, result: Any, *rest: Any, **named: Any) -> Any:
            if not self.loading.has_begun:  # The project runs a suite of its own as it starts.
                return call(suite, result, *rest, **named)
            unittest.BaseTestSuite.__call__ = call  # type: ignore[method-assign]
            self._take_over(suite, result)
            return result

        unittest.BaseTestSuite.__call__ = take_over  # type: ignore[method-assign, assignment]

    def _run_command(self) -> int:
        program = self.job["program"]
        sys.argv[1:] = [*program[2 if program[0] == "-m" else 1 :], *self.job["arguments"]]
        sys.path[1:1] = [join(self.root, folder) for folder in self.job.get("import_path", ())]
        try:
            if program[0] == "-m":
                runpy.run_module(program[1], run_name="__main__", alter_sys=True)
            else:
                sys.path[0] = dirname(abspath(program[0]))
                runpy.run_path(abspath(program[0]), run_name="__main__")
        except SystemExit as exit:
            if not isinstance(exit.code, int | None):
                print(exit.code, file=sys.stderr, flush=True)
            return exit.code if isinstance(exit.code, int) else int(exit.code is not None)
        except Exception as error:
            print_exc()
            frames = failures.of_collection(error, self.root)["frames"]
            if any(path != relpath(abspath(program[0]), self.root) for path, _ in frames):
                self.loading.add_error("", error)  # As in the settings, a model or a migration
            return 1
        return 0

    def _take_over(self, suite: Any, result: Any) -> None:
        if self.job.get("victim_is_a_file") and not self.is_over:
            self._decide("passed")
        if not self.is_over:
            self.is_over = True
            recorder = Recorder(self._record, self._on_phase)
            self.items = UnitItems(suite, result, self.root, recorder)
            self.carry_out(self.items)

    def _record(self, status: str, phase: str, error: BaseException | None) -> None:
        if not self.statuses or self.statuses[-1] == "failed":
            return
        self.statuses[-1] = status
        if status == "failed":
            unexpected = {"phase": phase, "message": "It was expected to fail."}
            self.failure = failures.described(error, phase, self.root) if error else unexpected
            self.check_room(self.failure)

    def _on_phase(self, phase: str) -> None:
        self.begin_call() if phase == "call" else self.link.send("phase", phase)

    def _on_error(self, name: str) -> None:
        """A victim that is a file, or is in another version, fails if it cannot be loaded."""
        job = self.job
        decides = job.get("victim_is_a_file") or job.get("is_other_version")
        if decides and not self.is_over and affects(name, victim_of(job)):
            self._decide("failed", self.loading.failures[name])

    def _decide(self, status: str, failure: dict[str, Any] | None = None) -> None:
        self.is_over = True
        self.around_file.close()
        if self.job["reports_all"] and self.job["victim_is_a_file"] and len(self.job["order"]) == 1:
            self.link.send("results", [(status, 0, failure)])
        self.guest.keep_bytecode()
        self.link.send("decided", (status, failure))
        self.guest.exit_unless_it_must_clean_up()

    def _configure_django(self, labels: list[str], is_parallel: bool) -> None:
        self.first_path = list(sys.path)  # The script may have added to it.
        self._configure(options.of_django(self.job["arguments"], labels), labels, is_parallel)

    def _configure(
        self, given: list[str], labels: list[str] | None = None, is_parallel: bool = False
    ) -> None:
        self.is_configured = True
        if self.job["mode"] == "list":
            found = {"root": self.root, "ini": "", "paths": labels or [], "options": given}
            found |= {"flags": [], "runner": self.job["runner"], "program": self.job["program"]}
            toolchain = {"python": sys.version.split()[0], "platform": sys.platform}
            self.link.send(
                "configured", found | {"toolchain": toolchain, "is_parallel": is_parallel}
            )

    def _import_path(self, modules: dict[str, str]) -> list[str]:
        """Return the folders that discovery has added, which a run by name needs too."""
        tops = set()
        for file, module in modules.items():
            stem, ending = (
                file.removesuffix(".py").removesuffix("/__init__"),
                module.replace(".", "/"),
            )
            tops |= {stem.removesuffix(ending).rstrip("/")} if stem.endswith(ending) else set()
        usual = {abspath(each) for each in self.first_path}
        return sorted(top for top in tops if abspath(join(self.root, top)) not in usual)


def _stages(items: list[Item]) -> dict[str, int]:
    """Django runs each TestCase first, then its other tests, and then those of plain unittest."""
    django = sys.modules["django.test"]
    kinds = django.TestCase, django.SimpleTestCase, object
    stages = {
        item.nodeid: [isinstance(item._testcase, kind) for kind in kinds].index(True)
        for item in items
    }
    is_kept = sorted(stages.values()) == list(stages.values())  # A project's runner may differ.
    return {test: stage for test, stage in stages.items() if stage and is_kept}
