"""Compare the settings that an output's header records with those that are asked for now."""

import json
from collections import defaultdict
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
from qpwm.study.storage.edition import OUTDATED, SAMPLED, is_outdated
from qpwm.study.storage.headers import DIGEST, digest, header_of
from qpwm.study.workflow.layout import SELECTED, SWEEP, TERMINAL, Run, run_of, training_config

# Headers record these sections under the config's names.
_SECTIONS = (
    *("replay", "histories", "beliefs", "vae", "responses", "model", "planner"),
    *("memory", "calibration", "oracle", "reliability", "xq"),
)
# They record these settings under another name: the key is the header's, the value the config's.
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
    with_code: bool = True  # also compare qpwm's code and the user's, which must be at hand

    def changes(self, name: str, inputs: Sequence[str] = ()) -> list[str]:
        """Say in what ways an output differs from what its job would make of `inputs` now.

        A setting that its header does not record had no part in it. With no header, or no such
        file, nothing differs.
        """
        if not (header := header_of(self.results / name)):
            return []
        recorded = header["settings"]
        if name.startswith("selection/") or (
            name.startswith(f"{SWEEP}/") and "planner" in recorded
        ):
            recorded = {"selected_by": "final", **recorded}  # the only rule, before it was recorded
        files = [name] if run_of(name) else inputs
        runs = [run for run in map(run_of, files) if run]
        changes = [
            *self._shared_changes(recorded),
            *self._training_changes(recorded, runs),
            *(self._code_changes(name, recorded) if self.with_code else ()),
            *_input_changes(name, header["inputs"], inputs),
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
    def _shared_settings(self) -> dict[str, tuple[str, Any]]:
        """The name and value of each setting that all outputs share, by its key in a header."""
        keys = [f"{name}.{key}" for name in _SECTIONS for key in vars(getattr(self.settings, name))]
        names = {key: key for key in keys} | _RECORDED_AS
        return {key: (name, attrgetter(name)(self.settings)) for key, name in names.items()}

    def _shared_changes(self, recorded: Provenance) -> Iterator[str]:
        """Describe each change to a setting that is the same for every output."""
        for key, (setting, now) in self._shared_settings.items():
            section, _, field = key.rpartition(".")
            fields = recorded.get(section, {}) if section else recorded
            if fields.get(field, now) != now:
                yield _changed(setting, fields[field], now)

    def _training_changes(self, recorded: Provenance, runs: list[Run]) -> Iterator[str]:
        """Describe each change to how the runs behind an output are trained.

        A file that is made from many runs records one `training`, and one definition of each
        condition. So each is compared with the run that it is most like.
        """
        if not runs:
            return
        if runs[0].series == TERMINAL:
            curves = {"curves": self.settings.evaluation.curves}
            yield from _differences("evaluation", recorded, curves)
        conditions = recorded.get("conditions", {})
        if "condition" in recorded:
            conditions = {recorded["name"]: recorded["condition"]}
        by_section = defaultdict(list)
        for series, domain, name, coefficient in dict.fromkeys(run[:-1] for run in runs):
            config = asdict(training_config(self.settings, series, domain, name, coefficient))
            if coefficient == SELECTED:
                config["condition"]["coefficient"] = self._selected_coefficient(name, conditions)
            for section, then, now in (
                ("training", recorded.get("training"), config["training"]),
                (f"definitions.{name}", conditions.get(name), config["condition"]),
            ):
                by_section[section].append(_differences(section, then, now))
        for differences_of_each_run in by_section.values():
            yield from min(differences_of_each_run, key=len)

    def _selected_coefficient(self, condition: str, recorded: Provenance) -> float | None:
        """Return the coefficient that the sweep chose or, with no sweep here, the recorded one."""
        method = self.settings.definitions[condition].selected_as or condition
        selection = header_of(self.results / f"selection/{method}.parquet")
        chosen = selection["settings"] if selection else recorded.get(condition, {})
        return chosen.get("coefficient")

    def _code_changes(self, name: str, recorded: Provenance) -> Iterator[str]:
        """Describe each change to training, or to a user's objective, backbone, task or policy."""
        if "condition" in recorded:
            if is_outdated(recorded["condition"] | {SAMPLED: SAMPLED in recorded}):
                yield OUTDATED
            for part, source in self.settings.definitions[recorded["name"]].files().items():
                if source == recorded["condition"][part]:
                    yield from _edits(source, recorded.get(f"{part}_file"))

        task = self.settings.tasks.get(recorded.get("domain", ""))
        if not task or "task" not in recorded:
            return
        then = dict(recorded["task"])
        # Other tests have another edition, and their change is named below.
        same_tests = "edition" not in then or then.get("tests") == task.tests
        if same_tests and then.get("edition") != task.edition:
            yield "an earlier qpwm made it, which read and tested custom tasks in another way"
        # A header names a policy or splits only if there were any, and its file depends on them.
        run, policy = run_of(name), recorded.get("policy", {})
        if run or name.endswith("replay.zarr"):
            then["policy"] = policy.get("source")
        evaluated = run and run.series == TERMINAL and "planner" in recorded
        if "splits" in recorded or evaluated or name.startswith("yardsticks/"):
            then["splits"] = recorded.get("splits", {})
        now = json.loads(json.dumps(asdict(task)))  # as a header would hold it
        yield from _differences(f"tasks.{recorded['domain']}", then, now)
        if task.source == then["source"]:
            yield from _edits(task.source, then.get("checksum"))
        if task.policy and task.policy == policy.get("source"):
            yield from _edits(task.policy, policy["checksum"])


def _differences(section: str, then: Provenance | None, now: Mapping[str, Any]) -> list[str]:
    """Describe each change within a section of the settings, in the keys that both sides have."""
    return [
        _changed(f"{section}.{key}", value, now[key])
        for key, value in (then or {}).items()
        if now.get(key, value) != value
    ]


def _changed(setting: str, then: Any, now: Any) -> str:
    """Say in words that a setting has changed."""
    return f"{setting} was {json.dumps(then)}, and is now {json.dumps(now)}"


def _edits(source: str, recorded: int | None) -> list[str]:
    """Report an edit, if a user's file no longer has the recorded checksum."""
    edited = recorded is not None and recorded != checksum(source)
    return [f"{source}, or a file that it imports, has been edited"] if edited else []


def _input_changes(name: str, recorded: Iterable[str], inputs: Sequence[str]) -> Iterator[str]:
    """Describe the runs, audits and tables that an output lacks or should no longer include."""
    if name.startswith("tables/compute."):  # it waits for the other tables, but reads none
        return
    then = _sources(name, (normpath(Path(name).parent / file) for file in recorded))
    now = _sources(name, inputs)
    if then and (lacking := now - then):  # an audit that does not apply opens no run at all
        yield f"it was made without {and_more(sorted(lacking))}"
    if inputs and (surplus := then - now):
        yield f"it was made with {and_more(sorted(surplus))}"


def _sources(name: str, files: Iterable[str]) -> set[str]:
    """Reduce an output's inputs to those that its job both asks for and is sure to open."""
    sources = set()
    for file in files:
        first, *rest = Path(file).parts
        if run := run_of(file):
            sources.add(run.folder)
        elif first in ("yardsticks", "audits", "selection", "agents") or file.endswith(".csv"):
            sources.add(file)
        elif first == "data" and name.startswith("tables/"):
            sources.add(f"data/{rest[0]}")
    return sources


def and_more(names: Sequence[str]) -> str:
    """Give the first of some names, and count the rest, as in "a and 3 more"."""
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
