"""Decide from an output's header whether to make it again, and warn before any is overwritten.

Snakemake would compare each job's command with its records in `.snakemake/` of the working folder.
Those are missing in another folder, wrong once a run from elsewhere has replaced the files, and
out of date after any edit to a rule. So that comparison is turned off, and the settings in the
headers are compared in its place. Snakemake has no hook for this, so two of its methods are
wrapped.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.jobs import Job
from snakemake.logging import logger
from snakemake.settings.enums import RerunTrigger

from qpwm.study.storage.headers import header_of
from qpwm.study.workflow.changes import Outputs, and_more

Files = tuple[str, ...]  # these stand for their job, since a checkpoint replaces Snakemake's `Job`


def rerun_by_headers(outputs: Outputs) -> None:
    """From now on, rerun each job whose outputs record other settings, and say so beforehand."""
    review = _Review(outputs)
    update_needrun, output_mintime = DAG.update_needrun, vars(Job)["output_mintime"].fget

    async def update_needrun_by_headers(dag: Any, *arguments: Any, **options: Any) -> None:
        """Work out which jobs must run: by the headers, and then by Snakemake's file times."""
        triggers = dag.workflow.rerun_triggers
        await review.compare_headers(dag, remake_stale=RerunTrigger.PARAMS in triggers)
        dag.workflow.dag_settings.rerun_triggers = triggers & {RerunTrigger.MTIME}
        try:
            await update_needrun(dag, *arguments, **options)
        finally:
            dag.workflow.dag_settings.rerun_triggers = triggers
        review.warn_of_other_overwrites(dag)

    async def corrected_mintime(job: Any) -> float | None:
        """Return the time after which a change to an input makes the job run again."""
        files = tuple(job.output)
        return review.times[files] if files in review.times else await output_mintime(job)

    DAG.update_needrun = update_needrun_by_headers
    Job.output_mintime = property(corrected_mintime)


class _Review:
    """What is known of each job's outputs from before this run."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.times: dict[Files, float | None] = {}  # an input that is newer makes them again
        self._seen: set[Files] = set()
        self._forced: set[Files] = set()  # stale, and so to be made again
        self._at_risk: dict[Files, str] = {}  # a file that the job would overwrite, not yet named

    async def compare_headers(self, dag: Any, remake_stale: bool) -> None:
        """Warn of the outputs that record other settings, and force their jobs to run.

        Each job is looked at once. A checkpoint may add jobs while the workflow runs.
        """
        stale, persistence = defaultdict(list), dag.workflow.persistence
        for job in list(dag.jobs):
            files = (*job.output, *job.input)
            undecided = any(file.flags.get("checkpoint_target") for file in job.input)
            if not job.output or undecided or dag.finished(job) or files in self._seen:
                continue
            self._seen.add(files)
            existing = [file for file in job.output if await file.exists()]
            await self._correct_time(job, existing, persistence)
            if names := self._names(existing):
                self._at_risk[tuple(job.output)] = names[0]
            for change, name in self._changes(job, names, persistence).items():
                stale[change].append(name)
                if remake_stale:
                    self._forced.add(tuple(job.output))
                    dag.forcefiles.update(job.output)
        if stale:
            logger.warning(self._stale_warning(stale, remake_stale))

    def warn_of_other_overwrites(self, dag: Any) -> None:
        """Name the outputs that will be made again, though no change of settings led to that."""
        forced = [job for job in dag.jobs if tuple(job.output) in self._forced]
        announced, names = set(dag.bfs(dag.depending, *forced)), []
        for job in dag.needrun_jobs():
            if (name := self._at_risk.pop(tuple(job.output), None)) and job not in announced:
                names.append(name)
        if names:
            logger.warning(
                f"Warning: this run may overwrite {and_more(sorted(names))} in "
                f"{self.outputs.results}, unless it has -n. An input is newer or due to be made, "
                "or the job is forced or unfinished."
            )

    def _changes(self, job: Any, names: list[str], persistence: Any) -> dict[str, str]:
        """Return each way in which the named outputs are stale, and the first that shows it."""
        inputs, changes = self._names(job.input), dict[str, str]()
        for name in names:
            for change in self.outputs.changes(name, inputs):
                changes.setdefault(change, name)
        # The report's page has no header, so only Snakemake knows which tables went into it.
        has_header = any(header_of(self.outputs.results / name) for name in names)
        if names and not has_header and any(persistence.input_changed(job)):
            changes["it was made from other files"] = names[0]
        return changes

    async def _correct_time(self, job: Any, existing: list[Any], persistence: Any) -> None:
        """Keep the file times of a copied folder from making a job run again.

        Where Snakemake has no record of the outputs, times count only for what the headers
        cannot show.
        """
        if not existing:
            self.times[tuple(job.output)] = None  # Snakemake takes that of what was made from them
            return
        if all([await _is_recorded(file, persistence) for file in existing]):
            return
        if all(map(self.outputs.accounts_for_inputs, self._names(existing))):
            # An input that has since been made from this folder is truly newer, as by --forcerun.
            times = [min([await _time(file) for file in existing])]
            for file in job.input:
                if await file.exists() and not await _is_recorded(file, persistence):
                    times.append(await _time(file))
            self.times[tuple(job.output)] = max(times)

    def _names(self, files: Any) -> list[str]:
        """Name files from the results folder, and leave out any that lie elsewhere."""
        results = self.outputs.results
        inside = [path for path in map(Path, files) if path.is_relative_to(results)]
        return [path.relative_to(results).as_posix() for path in inside]

    def _stale_warning(self, stale: dict[str, list[str]], remake_stale: bool) -> str:
        """Write the warning that lists each change, with the outputs that it has made stale."""
        lines = [f"Warning: some outputs in {self.outputs.results} are from other settings."]
        lines += [f"  {and_more(sorted(names))}: {change}" for change, names in stale.items()]
        lines.append(
            "This run overwrites them, and what follows from them, unless it has -n. "
            "Another `results` folder would keep both."
            if remake_stale
            else "They are kept as they are, since --rerun-triggers leaves out params."
        )
        return "\n".join(lines)


async def _is_recorded(file: Any, persistence: Any) -> bool:
    """Say whether Snakemake's record is of this very file, and not of one that was there before."""
    record = persistence.metadata(file)
    return record is not None and record.endtime == await _time(file)


async def _time(file: Any) -> float:
    """Return when one of Snakemake's files was last modified."""
    return (await file.mtime()).local_or_storage()
