"""The report, in Markdown."""

import collections
import threading
import time

from tools.accelerator.workers import CRASHED, DONE, FAILED, SKIPPED, TIMED_OUT

MACHINE = ("machine",)
COLUMNS = {"jflow": "jflow", "jflow-by-hand": "JAX by hand", "torch-eager": "PyTorch eager"}
NOT_RUN = "not run"

_LONGEST_DETAIL = 2000


class Report:
    """The file is written again as outcomes arrive, so that a run which is killed leaves one."""

    def __init__(self, path, cases, timings):
        self._path, self._cases, self._timings = path, cases, timings
        self._outcomes, self._lock = {}, threading.Lock()
        self._start = self._written = time.monotonic()
        self.write()

    def record(self, job, outcome):
        with self._lock:
            self._outcomes[job] = outcome
            if job[0] != "case" or time.monotonic() > self._written + 2:
                self.write()

    def remaining(self, jobs):
        return [job for job in jobs if job not in self._outcomes]

    @property
    def faults(self):
        bad = FAILED, CRASHED, TIMED_OUT
        return sorted(item for item in self._outcomes.items() if item[1].status in bad)

    def write(self):
        self._written = time.monotonic()
        draft = self._path.with_name(self._path.name + ".part")
        draft.write_text(f"{self.summary()}\n{self._details()}", errors="backslashreplace")
        draft.replace(self._path)

    def summary(self):
        machine = self._outcomes.get(MACHINE)
        facts = machine.detail if machine and machine.status == DONE else {"Device": "unknown"}
        facts = {**facts, "Seconds taken": round(time.monotonic() - self._start)}
        counts = collections.Counter(map(self._status, self._cases))
        workloads = dict.fromkeys(name for _, _, name in self._timings)
        return "\n".join(
            [
                "# jflow on this machine\n",
                _table(facts.keys(), [facts.values()]),
                "## Recorded cases\n",
                f"{len(self._cases)} cases with TensorFlow 1.15's answers, in the compiled tier.\n",
                _table(["Outcome", "Cases"], counts.most_common()),
                "## Benchmarks\n",
                "Milliseconds for a step once warm, each library at its default precision.",
                "*Programs* counts those that a step of jflow's ran: 0 means NumPy on the host.\n",
                _table(["Workload", *COLUMNS.values(), "Programs"], map(self._row, workloads)),
            ]
        )

    def _status(self, job):
        outcome = self._outcomes.get(job)
        if outcome is None:
            return NOT_RUN
        if outcome.status == SKIPPED:
            return f"skipped: needs {outcome.detail}"
        return "passed" if outcome.status == DONE else outcome.status

    def _row(self, workload):
        cells, programs = [], ""
        for implementation in COLUMNS:
            job = "timing", implementation, workload
            if self._status(job) == "passed":
                milliseconds, count = self._outcomes[job].detail
                cells.append(f"{milliseconds:.4g}")
                programs = programs if count is None else count
            else:
                cells.append(self._status(job) if job in self._timings else "")
        return [f"`{workload}`", *cells, programs]

    def _details(self):
        lines = ["## Faults\n"] * bool(self.faults)
        for job, outcome in self.faults:
            detail = outcome.detail.strip()[:_LONGEST_DETAIL]
            lines.append(
                f"`{'.'.join(job[1:]) or job[0]}` {outcome.status}:\n\n```\n{detail}\n```\n"
            )
        left = collections.defaultdict(collections.Counter)
        for job in sorted(self._cases):
            if job not in self._outcomes or self._outcomes[job].status == SKIPPED:
                left[self._status(job)][job[1]] += 1
        for status, areas in sorted(left.items()):
            counts = ", ".join(f"{count} in `{area}`" for area, count in areas.items())
            lines += [f"## Cases {status}\n", counts + "\n"]
        return "\n".join(lines)


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(map(str, line)) + " |\n" for line in lines)
