"""What is wrong with settings whose every value is valid alone."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from os.path import expanduser
from typing import Any

from qpwm.envs import ENVS, MANY_GOALS, codes, fits_oracle
from qpwm.errors import QpwmError, nearest
from qpwm.plugins import check_source, is_code, is_id, is_pomdp
from qpwm.study.agent.models import BACKBONES
from qpwm.study.agent.objectives import OBJECTIVES, is_supervised
from qpwm.study.config.settings import REFERENCE_POLICIES, TARGETS, Settings

_FOR_THE_SUITE = {"ph", "tr-mean", "realised", "spurious", "spurious-equal-energy", "control"}
_NAME = r"[a-z][a-z0-9-]*"


def unknown_names(key: str, names: Iterable[str], valid: Iterable[str]) -> Iterator[str]:
    choices = list(valid)
    for name in names:
        if name not in choices:
            yield f"{key} cannot be '{name}'. {nearest(name, choices)}"


def conflicts(s: Settings) -> Iterator[str]:
    lists = {"": s} | {f"{f.name}.": getattr(s, f.name) for f in fields(s) if is_dataclass(f.type)}
    names: dict[str, list[Any]] = {}
    domains = [*ENVS, *s.tasks]
    for kind, valid in {"domains": domains, "conditions": list(s.definitions)}.items():
        for prefix, section in lists.items():
            names[prefix + kind] = getattr(section, kind, [])
            yield from unknown_names(prefix + kind, names[prefix + kind], valid)
    yield from unknown_names("selection.published", s.selection.published, s.definitions)
    yield from unknown_names("selection.defaults", s.selection.defaults, s.definitions)
    yield from unknown_names("quickstart.domain", [s.quickstart.domain], domains)
    yield from unknown_names("sensitivity.domain", [s.sensitivity.domain], ENVS)
    yield from unknown_names("coverage.domains", set(s.coverage.domains) & set(s.tasks), ENVS)
    for name in s.tasks:
        yield from _ill_posed(s, name)
    for name in s.definitions:
        yield from _ill_defined(s, name)
    if s.coefficients == "selected":
        used = s.definitions.keys() & {*s.conditions}
        names["selection.conditions"] = [s.definitions[name].selected_as for name in used]
    for prefix in lists:
        longer = [d for d in names[f"{prefix}domains"] if d in MANY_GOALS]
        if s.coverage.longer > 1 and 0 < len(longer) < len(names[f"{prefix}domains"]):
            yield (
                f"{prefix}domains mixes two lengths of training. Set coverage.longer to 1, "
                f"or run {', '.join(longer)} apart."
            )
        fitted = list(filter(fits_oracle, names[f"{prefix}domains"]))
        tasks = [d for d in names[f"{prefix}domains"] if d in s.tasks]
        for name in set(names[f"{prefix}conditions"]) & set(s.definitions):
            own = s.definitions[name]
            if fitted and own.targets.startswith(("spurious", "control")):
                yield f"{name} needs an exact oracle. Take {fitted[0]} out of {prefix}domains."
            if tasks and {own.objective, own.targets} & _FOR_THE_SUITE:
                yield f"{name} is for the paper's tasks. Take {tasks[0]} out of {prefix}domains."
            blind = [d for d in names[f"{prefix}domains"] if d in ENVS and not codes(d)]
            if blind and own.backbone == "rssm-conv":
                yield f"{name} needs images. Take {blind[0]} out of {prefix}domains."
    names["selection.conditions"] = []

    numbers: dict[str, list[Any]] = {
        "seeds": s.seeds,
        "tuning_seeds": s.tuning_seeds,
        "sensitivity.kl_weights": s.sensitivity.kl_weights,
        "selection.candidates": s.selection.candidates,
        "dose_response.coefficients": s.dose_response.coefficients,
    }
    for key, values in (names | numbers).items():
        if len(set(values)) < len(values):
            yield f"{key} lists a value twice: {values}."
        if key in numbers and min(numbers[key]) < 0:
            yield f"{key} cannot be negative: {values}."
    if shared := sorted(set(s.seeds) & set(s.tuning_seeds)):
        yield (
            f"seeds and tuning_seeds share {shared}. Reported models must not be tuned on: "
            "change one of the lists."
        )

    all_pairs = s.histories.heldout * (s.histories.heldout - 1) // 2
    oracle_states = s.oracle.states if set(s.domains) - set(s.tasks) else 0  # for CartPole alone
    for key, value, limit_name, limit in [
        ("planner.elites", s.planner.elites, "planner.population", s.planner.population),
        ("training.snapshots", s.training.snapshots, "training.updates", s.training.updates),
        ("pairs.heldout", s.pairs.heldout, "the pairs of histories.heldout", all_pairs),
        (
            "shards",
            s.shards,
            "the histories of a part",
            min(s.histories.train, s.histories.heldout),
        ),
        ("oracle.states", oracle_states, "histories.heldout", s.histories.heldout),
    ]:
        if value > limit:
            yield f"{key} ({value}) cannot exceed {limit_name} ({limit})."
    yield from _unusable("results", s.results)


def _unusable(key: str, path: str) -> Iterator[str]:
    """Snakemake has no way to escape what it reads in a path."""
    whole = expanduser(path)  # noqa: PTH111, since Path raises for an unknown user
    for pattern, cause in {
        r"[{}]": "hold braces, which Snakemake reads as wildcards",
        r"<[a-z][a-z0-9_]*>": "hold a word between < and >, which Snakemake reads as a variable",
        r"[\x00-\x1f]": "hold a tab or a line break, as a backslash in double quotes may make",
        r"^(\./+)*-": "begin with a hyphen, which jobs read as an option",
        r"^(\./+)*~": "begin with ~ and a name that is no user's",
    }.items():
        if re.search(pattern, whole):
            yield f"{key} cannot {cause}: {path!r}. Use another name."


def _unreadable(key: str, source: str) -> Iterator[str]:
    if unusable := list(_unusable(key, source)):
        yield from unusable
        return
    try:
        check_source(source)
    except QpwmError as error:
        yield f"{key}: {error}"


def _ill_posed(s: Settings, name: str) -> Iterator[str]:
    if not re.fullmatch(_NAME, name) or name in ENVS or name.startswith(("suite", "chosen-")):
        yield (
            f"tasks cannot name a task '{name}'. Use lower-case letters, digits and hyphens, "
            "and no name of a built-in task or of their means."
        )
    task = s.tasks[name]
    if not is_id(task.source):
        yield from _unreadable(f"tasks.{name}.source", task.source)
    for key in ("arguments", "splits"):
        if getattr(task, key) and is_pomdp(task.source):
            yield f"tasks.{name}.{key} are for an environment, not a .pomdp file. Remove them."
    for split, arguments in task.splits.items():
        if not re.fullmatch(_NAME, split) or split in ("id", "validation") or "-minus-" in split:
            yield (
                f"tasks.{name}.splits cannot name a split '{split}'. Use lower-case letters, "
                "digits and hyphens, and neither id nor validation."
            )
        elif task.arguments | arguments == task.arguments:
            yield f"tasks.{name}.splits.{split} holds nothing out. Give it other arguments."
    if task.policy is not None:
        yield from _unreadable(f"tasks.{name}.policy", task.policy)
        if not is_code(task.policy):
            yield f"tasks.{name}.policy must be given as file.py:Name, not {task.policy}."


def _ill_defined(s: Settings, name: str) -> Iterator[str]:
    own, key = s.definitions[name], f"definitions.{name}"
    in_file = is_code(objective := own.objective or "")
    if not re.fullmatch(_NAME, name) or name in REFERENCE_POLICIES or "-minus-" in name:
        yield (
            f"definitions cannot name a condition '{name}'. Use lower-case letters, digits "
            "and hyphens, with no '-minus-' and no reference policy's name."
        )
    if unknown := [
        *(
            _unreadable(f"{key}.objective", objective)
            if in_file
            else unknown_names(f"{key}.objective", filter(None, [objective]), OBJECTIVES)
        ),
        *(
            _unreadable(f"{key}.backbone", own.backbone)
            if is_code(own.backbone)
            else unknown_names(f"{key}.backbone", [own.backbone], BACKBONES)
        ),
        *unknown_names(f"{key}.targets", [own.targets], TARGETS),
        *unknown_names(f"{key}.selected_as", filter(None, [own.selected_as]), s.definitions),
    ]:
        yield from unknown
        return
    reads = OBJECTIVES[objective].reads if objective in OBJECTIVES else "replay"
    if not in_file and reads not in TARGETS[own.targets]:
        valid = ", ".join(targets for targets, changes in TARGETS.items() if reads in changes)
        yield f"{key}.targets would change nothing that its objective reads. Valid: {valid}."
    if own.objective == "bisimulation" and own.backbone not in BACKBONES:
        yield f"{key}: bisimulation needs the next-state distribution of rssm or tdmpc."
    if own.sampler != "stratified" and not is_supervised(own.objective):
        yield f"{key}.sampler would change nothing: its objective samples no histories."
    if own.objective and own.like and own.coefficient == 0:
        yield f"{key} has an objective and the coefficient 0. Give it a coefficient."
