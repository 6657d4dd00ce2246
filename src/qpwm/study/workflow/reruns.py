"""Make Snakemake judge an output by its header, wherever the workflow is started.

Snakemake knows a job's settings only from its records in `.snakemake/` of the working folder.
Those are missing in another folder, and wrong once a run from elsewhere has replaced the files.
Without them it goes by file times, which a copy may have lost. It has no hook for deciding what
to run, so this wraps three of its methods.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any

from snakemake.dag import DAG
from snakemake.jobs import Job
from snakemake.logging import logger
from snakemake.persistence import PersistenceBase
from snakemake.settings.enums import RerunTrigger

from qpwm.study.workflow.changes import Outputs, and_more

Files = tuple[str, ...]  # these stand for their job, since a checkpoint replaces Snakemake's `Job`


def rerun_by_headers(outputs: Outputs) -> None:
    """From now on, rerun each job whose outputs record other settings, and say so beforehand."""
    review = _Review(outputs)
    update_needrun, output_mintime = DAG.update_needrun, vars(Job)["output_mintime"].fget
    has_metadata = PersistenceBase.has_metadata

    async def review_first(dag: Any, *arguments: Any, **options: Any) -> None:
        await review.review(dag)
        await update_needrun(dag, *arguments, **options)

    async def corrected_time(job: Any) -> float | None:
        files = tuple(job.output)
        return review.times[files] if files in review.times else await output_mintime(job)

    def has_true_record(persistence: Any, job: Any) -> bool:
        return tuple(job.output) not in review.unrecorded and has_metadata(persistence, job)

    DAG.update_needrun = review_first
    Job.output_mintime = property(corrected_time)
    PersistenceBase.has_metadata = has_true_record


class _Review:
    """What is known of each job's outputs from before this run."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.unrecorded: set[Files] = set()  # outputs that Snakemake has no true record of
        self.times: dict[Files, float | None] = {}  # an input that is newer makes them again
        self._seen: set[Files] = set()

    async def review(self, dag: Any) -> None:
        """Look at each job once. A checkpoint may add some while the workflow runs."""
        stale = defaultdict(list)
        forcing = RerunTrigger.PARAMS in dag.workflow.rerun_triggers
        for job in list(dag.jobs):
            files = (*job.output, *job.input)
            undecided = any(file.flags.get("checkpoint_target") for file in job.input)
            if not job.output or undecided or dag.finished(job) or files in self._seen:
                continue
            self._seen.add(files)
            await self._check_record(job, dag.workflow.persistence)
            for change, name in self._changes(job).items():
                stale[change].append(name)
                if forcing:
                    dag.forcefiles.update(job.output)
        if stale:
            logger.warning(self._warning(stale, forcing))

    def _changes(self, job: Any) -> dict[str, str]:
        """Return each change, and the first of the job's outputs that shows it."""
        inputs, changes = self._names(job.input), dict[str, str]()
        for name in self._names(job.output):
            for change in self.outputs.changes(name, inputs):
                changes.setdefault(change, name)
        return changes

    async def _check_record(self, job: Any, persistence: Any) -> None:
        """Where a record is lacking, let times count only for what the headers cannot show."""
        made = [file for file in job.output if await file.exists()]
        if made and all([await _is_recorded(file, persistence) for file in made]):
            return
        self.unrecorded.add(outputs := tuple(job.output))
        if not made:
            self.times[outputs] = None  # Snakemake then takes the time of what was made from them
        elif all(map(self.outputs.accounts_for_inputs, self._names(made))):
            # An input that has since been made from this folder is truly newer, as by --forcerun.
            times = [min([await _time(file) for file in made])]
            for file in job.input:
                if await file.exists() and not await _is_recorded(file, persistence):
                    times.append(await _time(file))
            self.times[outputs] = max(times)

    def _names(self, files: Any) -> list[str]:
        paths, results = map(Path, files), self.outputs.results
        return [one.relative_to(results).as_posix() for one in paths if one.is_relative_to(results)]

    def _warning(self, stale: dict[str, list[str]], forcing: bool) -> str:
        lines = [f"Warning: some outputs in {self.outputs.results} are from other settings."]
        lines += [f"  {and_more(sorted(names))}: {change}" for change, names in stale.items()]
        lines.append(
            "This run overwrites them, and what follows from them, unless it has -n. "
            "Another `results` folder would keep both."
            if forcing
            else "They are kept as they are, since --rerun-triggers leaves out params."
        )
        return "\n".join(lines)


async def _is_recorded(file: Any, persistence: Any) -> bool:
    """Say whether Snakemake's record is of this very file, and not of one that was there before."""
    record = persistence.metadata(file)
    return record is not None and record.endtime == await _time(file)


async def _time(file: Any) -> float:
    return (await file.mtime()).local_or_storage()
