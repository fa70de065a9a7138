"""`scripts/accelerator` reports whatever becomes of its jobs."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tools.accelerator import jobs, workers
from tools.accelerator.report import Report

SCRIPT = Path(__file__).parents[2] / "scripts/accelerator"

UNRELIABLE = """
import os, time
from tools.accelerator import jobs

def case(area, name):
    print("noise")
    if name == "crashes":
        os._exit(7)
    if name == "differs":
        raise jobs.Mismatch("got 1")
    time.sleep(60 * (name == "hangs"))

jobs.JOBS["case"] = case
jobs.serve()
"""


def reported(monkeypatch, path, names, timeout, budget):
    monkeypatch.setattr(workers, "COMMAND", [sys.executable, "-c", UNRELIABLE])
    monkeypatch.chdir(SCRIPT.parents[1])
    cases, end = [("case", "area", name) for name in names], time.monotonic() + budget
    report = Report(path, cases, [])
    workers.share_out(cases, report.record, 1, None, timeout, lambda: time.monotonic() > end)
    report.write()
    return path.read_text()


def test_a_crash_or_a_wrong_answer_loses_no_other_job(monkeypatch, tmp_path):
    text = reported(monkeypatch, tmp_path / "report", ["crashes", "differs", "passes"], 60, 60)
    assert "| crashed | 1 |\n| failed | 1 |\n| passed | 1 |" in text
    assert "exit status 7" in text and "`area.differs` failed:\n\n```\ngot 1" in text


def test_a_job_that_hangs_is_ended_by_its_timeout_or_by_the_budget(monkeypatch, tmp_path):
    assert "| timed out | 1 |" in reported(monkeypatch, tmp_path / "report", ["hangs"], 0.1, 60)
    assert "| not run | 2 |" in reported(monkeypatch, tmp_path / "report", ["hangs", "b"], 60, 0.1)


def test_a_missing_package_is_named_though_the_case_hides_the_error(monkeypatch):
    def case():
        try:
            import a_package_that_is_absent  # noqa: F401
        except ImportError:
            raise jobs.Mismatch("got ImportError") from None

    missing = jobs.MissingPackages()
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, missing])
    monkeypatch.setitem(jobs.JOBS, "case", case)
    assert jobs.answer(["case"], missing) == (workers.SKIPPED, "a_package_that_is_absent")


def test_the_script_runs_recorded_cases_and_names_the_device(tmp_path):
    environment = dict(os.environ, OUT=str(tmp_path), PYTHON=sys.executable)
    command = [SCRIPT, "--areas", "structures", "--workloads", "--processes", "1"]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    text = (tmp_path / "accelerator.md").read_text()
    assert "| passed |" in text and "not run" not in text and "unknown" not in text
