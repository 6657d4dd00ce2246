"""Compare the settings that an output's header records with those that are asked for now."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from operator import attrgetter
from os.path import normpath
from pathlib import Path
from typing import Any

from qpwm.plugins import checksum
from qpwm.storage.files import Provenance
from qpwm.study.config.settings import Settings
from qpwm.study.storage.headers import DIGEST, digest, header_of
from qpwm.study.workflow.layout import SELECTED, SWEEP, TERMINAL, Run, run_of, training_config

# Headers record these sections under their own names, and these settings under another.
_SECTIONS = (
    *("replay", "histories", "beliefs", "vae", "responses", "model", "planner"),
    *("memory", "calibration", "oracle", "reliability", "xq"),
)
_RECORDED_AS = {
    "preset": "preset",
    "data_seed": "data_seed",
    "pair_groups": "pairs.groups",
    "heldout_pairs": "pairs.heldout",
    "discount": "training.discount",
    "episodes": "evaluation.episodes",
    "replicates": "evaluation.replicates",
    "selected_by": "selection.by",
    "memory.most_choices": "evaluation.episodes",
    "calibration.histories": "histories.heldout",
    "calibration.particles": "beliefs.particles",
    "reliability.particles": "beliefs.particles",
    "reliability.dimensions": "model.latent",
}


@dataclass(frozen=True)
class Outputs:
    """The files of a results folder, set against `settings`. Each is named from that folder."""

    results: Path
    settings: Settings
    with_custom: bool = True  # also compare the user's own tasks and code, which must be at hand

    def changes(self, name: str, inputs: Sequence[str] = ()) -> list[str]:
        """Say in what ways an output differs from what its job would make of `inputs` now.

        A setting that its header does not record had no part in it. With no header, or no such
        file, nothing differs.
        """
        if not (header := header_of(self.results / name)):
            return []
        found = header["settings"]
        if name.startswith("selection/") or (name.startswith(f"{SWEEP}/") and "planner" in found):
            found = {"selected_by": "final", **found}  # the only rule, before it was recorded
        runs = [run for file in ([name] if run_of(name) else inputs) if (run := run_of(file))]
        changes = [
            *self._of_the_study(found),
            *self._of_runs(found, runs),
            *(self._of_custom(name, found) if self.with_custom else ()),
            *_of_inputs(name, header["inputs"], inputs),
        ]
        if not changes and self._inputs_agree(name, header) is False:
            return ["what it was made from has since been made with other settings"]
        return list(dict.fromkeys(changes))

    def accounts_for_inputs(self, name: str) -> bool:
        """Say whether an output's header would show a change to the settings of its inputs."""
        header = header_of(self.results / name)
        lists_all = name.startswith(("data/", "exports/", "yardsticks/")) or bool(run_of(name))
        return header is not None and (lists_all or self._inputs_agree(name, header) is not None)

    def _inputs_agree(self, name: str, header: Provenance) -> bool | None:
        """Compare the header's digest with that of its inputs now. With either lacking, None."""
        then = header["settings"].get(DIGEST)
        now = then and digest(self.results / name, header["inputs"])
        return then == now if now else None

    @cached_property
    def _shared(self) -> dict[str, tuple[str, Any]]:
        """Each setting that is the same for all outputs, and its value, by its key in a header."""
        keys = [f"{name}.{key}" for name in _SECTIONS for key in vars(getattr(self.settings, name))]
        names = {key: key for key in keys} | _RECORDED_AS
        return {key: (name, attrgetter(name)(self.settings)) for key, name in names.items()}

    def _of_the_study(self, found: Provenance) -> Iterator[str]:
        for key, (setting, now) in self._shared.items():
            section, _, field = key.rpartition(".")
            recorded = found.get(section, {}) if section else found
            if recorded.get(field, now) != now:
                yield _changed(setting, recorded[field], now)

    def _of_runs(self, found: Provenance, runs: list[Run]) -> Iterator[str]:
        """Compare how runs were trained. A file that is of several records one of each kind."""
        if not runs:
            return
        if runs[0].series == TERMINAL:
            yield from _differences(
                "evaluation", found, {"curves": self.settings.evaluation.curves}
            )
        trained = found.get("conditions", {})
        if "condition" in found:
            trained = {found["name"]: found["condition"]}
        of_training, of_conditions = [], dict[str, list[list[str]]]()
        for run in {run[:-1]: run for run in runs}.values():
            config = asdict(training_config(self.settings, *run[:-1]))
            if run.coefficient == SELECTED:
                config["condition"]["coefficient"] = self._selected(run.condition, trained)
            of_training.append(_differences("training", found.get("training"), config["training"]))
            of_conditions.setdefault(run.condition, []).append(
                _differences(
                    f"definitions.{run.condition}", trained.get(run.condition), config["condition"]
                )
            )
        for alternatives in (of_training, *of_conditions.values()):
            yield from min(alternatives, key=len)

    def _selected(self, condition: str, trained: Provenance) -> float | None:
        """Return the coefficient that the sweep chose or, with no sweep here, the one in use."""
        method = self.settings.definitions[condition].selected_as or condition
        selection = header_of(self.results / f"selection/{method}.parquet")
        chosen = selection["settings"] if selection else trained.get(condition, {})
        return chosen.get("coefficient")

    def _of_custom(self, name: str, found: Provenance) -> Iterator[str]:
        if "condition" in found:
            for part in ("objective", "backbone"):
                source = self.settings.definitions[found["name"]].files().get(part)
                if source and source == found["condition"][part]:
                    yield from _edits(source, found.get(f"{part}_file"))

        if not (task := self.settings.tasks.get(found.get("domain", ""))) or "task" not in found:
            return
        recorded = {"tests": "ordinary", **found["task"]}  # the only kind, before it was recorded
        if recorded.get("edition") != task.edition:
            yield "an earlier qpwm made it, which read and tested custom tasks in another way"
        # A header names a policy or splits only if there were any, and its file depends on them.
        run, policy = run_of(name), found.get("policy", {})
        if run or name.endswith("replay.zarr"):
            recorded["policy"] = policy.get("source")
        evaluated = run and run.series == TERMINAL and "planner" in found
        if "splits" in found or evaluated or name.startswith("yardsticks/"):
            recorded["splits"] = found.get("splits", {})
        now = json.loads(json.dumps(asdict(task)))  # as a header would hold it
        yield from _differences(f"tasks.{found['domain']}", recorded, now)
        if task.source == recorded["source"]:
            yield from _edits(task.source, recorded.get("checksum"))
        if task.policy and task.policy == policy.get("source"):
            yield from _edits(task.policy, policy["checksum"])


def _differences(section: str, then: Provenance | None, now: Mapping[str, Any]) -> list[str]:
    """Compare a section of the settings, in the keys that both sides have."""
    return [
        _changed(f"{section}.{key}", value, now[key])
        for key, value in (then or {}).items()
        if now.get(key, value) != value
    ]


def _changed(setting: str, then: Any, now: Any) -> str:
    return f"{setting} was {json.dumps(then)}, and is now {json.dumps(now)}"


def _edits(source: str, recorded: int | None) -> list[str]:
    edited = recorded is not None and recorded != checksum(source)
    return [f"{source}, or a file that it imports, has been edited"] if edited else []


def _of_inputs(name: str, recorded: Iterable[str], inputs: Sequence[str]) -> Iterator[str]:
    """Compare which runs, audits and tables were read, as other seeds or domains would change."""
    if name.startswith("tables/compute."):  # it waits for the other tables, but reads none
        return
    then = _sources(name, (normpath(Path(name).parent / file) for file in recorded))
    now = _sources(name, inputs)
    for how, sources in {"without": now - then, "with": then - now}.items():
        if sources and then and now:
            yield f"it was made {how} {and_more(sorted(sources))}"


def _sources(name: str, files: Iterable[str]) -> set[str]:
    """Reduce an output's inputs to those that its job both asks for and is sure to open."""
    sources = set()
    for file in files:
        first, *rest = Path(file).parts
        if run := run_of(file):
            sources.add(run.folder)
        elif first in ("yardsticks", "audits", "selection") or file.endswith(".csv"):
            sources.add(file)
        elif first == "data" and name.startswith("tables/"):
            sources.add(f"data/{rest[0]}")
    return sources


def and_more(names: Sequence[str]) -> str:
    """Give the first of some names, and count the rest."""
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
