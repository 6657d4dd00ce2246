"""Find what is wrong with settings whose every value has the right type and range.

Each check yields one sentence for each problem, which names the key and the fix.
"""

import re
from collections.abc import Iterable, Iterator
from os.path import expanduser
from typing import Any

from qpwm.envs import ENVS, MANY_GOALS, codes, fits_oracle
from qpwm.errors import QpwmError, nearest
from qpwm.plugins import check_source, is_code, is_id, is_pomdp
from qpwm.study.agent.models import BACKBONES
from qpwm.study.agent.objectives import OBJECTIVES, is_supervised
from qpwm.study.config.settings import (
    REFERENCE_POLICIES,
    SECTIONS,
    TARGETS,
    AgentSettings,
    Settings,
    TrainingSettings,
)
from qpwm.tasks.settings import TaskSettings

# The objectives and the transforms of targets that a user's task cannot take.
_FOR_THE_SUITE = {"ph", "tr-mean", "realised", "spurious", "spurious-equal-energy", "control"}
_NAME = r"[a-z][a-z0-9-]*"
_FEWEST_AGENT_STEPS, _MOST_SNAPSHOTS = 4000, 100


def refuse(problems: Iterable[str]) -> None:
    """Raise one QpwmError that lists the problems with the settings, if there are any."""
    if found := list(problems):
        raise QpwmError("\n  ".join(["The settings are not valid:", *found])) from None


def unknown_names(key: str, names: Iterable[str], valid: Iterable[str]) -> Iterator[str]:
    """Yield a problem for each of a setting's names that is not valid, with the nearest that is."""
    choices = list(valid)
    for name in names:
        if name not in choices:
            yield f"{key} cannot be '{name}'. {nearest(name, choices)}"


def conflicts(settings: Settings) -> Iterator[str]:
    """Yield every problem that lies between settings, or in a name or a path that one gives."""
    yield from _name_problems(settings)
    for name, task in settings.tasks.items():
        yield from _task_problems(name, task)
    for name in settings.definitions:
        yield from _definition_problems(settings, name)
    yield from _comparison_problems(settings)
    yield from _list_problems(settings)
    yield from _snapshot_problems(settings.training)
    yield from _size_problems(settings)
    yield from _agent_problems(settings.agents)
    yield from _path_problems("results", settings.results)


def _lists_named(settings: Settings, name: str) -> dict[str, list[str]]:
    """Collect every list of `domains`, or of `conditions`, by its full key in the settings."""
    lists = {name: getattr(settings, name)}
    for section in SECTIONS:
        if hasattr(getattr(settings, section), name):
            lists[f"{section}.{name}"] = getattr(getattr(settings, section), name)
    return lists


def _name_problems(settings: Settings) -> Iterator[str]:
    """Yield a problem for each domain or condition that is named and does not exist."""
    domains, conditions = [*ENVS, *settings.tasks], settings.definitions
    for key, names in _lists_named(settings, "domains").items():
        yield from unknown_names(key, names, domains)
    for key, names in _lists_named(settings, "conditions").items():
        yield from unknown_names(key, names, conditions)
    yield from unknown_names("selection.published", settings.selection.published, conditions)
    yield from unknown_names("selection.defaults", settings.selection.defaults, conditions)
    yield from unknown_names("quickstart.domain", [settings.quickstart.domain], domains)
    # These two take built-in tasks alone.
    yield from unknown_names("sensitivity.domain", [settings.sensitivity.domain], ENVS)
    custom = set(settings.coverage.domains) & set(settings.tasks)
    yield from unknown_names("coverage.domains", custom, ENVS)


def _comparison_problems(settings: Settings) -> Iterator[str]:
    """Yield a problem wherever a section's domains and conditions do not go together."""
    conditions: dict[str, list[Any]] = _lists_named(settings, "conditions")
    if settings.coefficients == "selected":  # the sweep trains its methods on its own domains
        reported = settings.definitions.keys() & set(settings.conditions)
        swept = [settings.definitions[name].selected_as for name in reported]
        conditions["selection.conditions"] = swept
    for key, domains in _lists_named(settings, "domains").items():
        longer = [domain for domain in domains if domain in MANY_GOALS]
        if settings.coverage.longer > 1 and 0 < len(longer) < len(domains):
            yield (
                f"{key} mixes two lengths of training. Set coverage.longer to 1, "
                f"or run {', '.join(longer)} apart."
            )
        fitted = [domain for domain in domains if fits_oracle(domain)]
        custom = [domain for domain in domains if domain in settings.tasks]
        without_images = [domain for domain in domains if domain in ENVS and not codes(domain)]
        names = conditions.get(key.replace("domains", "conditions"), [])
        for name in set(names) & set(settings.definitions):
            condition = settings.definitions[name]
            if fitted and condition.targets.startswith(("spurious", "control")):
                yield f"{name} needs an exact oracle. Take {fitted[0]} out of {key}."
            if custom and {condition.objective, condition.targets} & _FOR_THE_SUITE:
                yield f"{name} is for the paper's tasks. Take {custom[0]} out of {key}."
            if without_images and condition.backbone == "rssm-conv":
                yield f"{name} needs images. Take {without_images[0]} out of {key}."


def _list_problems(settings: Settings) -> Iterator[str]:
    """Yield a problem for each repeated or negative item, and for seeds in both lists."""
    numbers: dict[str, list[Any]] = {
        "seeds": settings.seeds,
        "tuning_seeds": settings.tuning_seeds,
        "sensitivity.kl_weights": settings.sensitivity.kl_weights,
        "selection.candidates": settings.selection.candidates,
        "dose_response.coefficients": settings.dose_response.coefficients,
        "agents.seeds": settings.agents.seeds,
        "agents.tuning_seeds": settings.agents.tuning_seeds,
    }
    names = _lists_named(settings, "domains") | _lists_named(settings, "conditions")
    names |= {f"agents.{key}": getattr(settings.agents, key) for key in ("tasks", "methods")}
    for key, values in (names | numbers).items():
        if len(set(values)) < len(values):
            yield f"{key} lists a value twice: {values}."
        if key in numbers and min(numbers[key]) < 0:
            yield f"{key} cannot be negative: {values}."
    for key in ("", "agents."):
        if shared := sorted(set(numbers[f"{key}seeds"]) & set(numbers[f"{key}tuning_seeds"])):
            yield (
                f"{key}seeds and {key}tuning_seeds share {shared}. Reported models must not be "
                "tuned on: change one of the lists."
            )


def _agent_problems(agents: AgentSettings) -> Iterator[str]:
    """Yield a problem for each run of RecurrentPPO that could not be made."""
    if "plain" not in agents.methods:
        yield "agents.methods must include plain, which the others are compared with."
    for task in agents.tasks:
        if agents.steps[task] * agents.tuning_share < _FEWEST_AGENT_STEPS:
            yield (
                f"agents.steps.{task} times agents.tuning_share must be at least "
                f"{_FEWEST_AGENT_STEPS:,}, or no episode would end in a tuning run."
            )
        if agents.rival_seeds[task] < 1:
            yield f"agents.rival_seeds.{task} must be at least 1."
    for pair in agents.candidates:
        if len(pair) != 2 or pair[0] <= 0 or pair[1] < 0:
            yield (
                "agents.candidates are pairs of a learning rate above 0 and an entropy bonus of "
                f"at least 0, not {pair}."
            )


def _snapshot_problems(training: TrainingSettings) -> Iterator[str]:
    """Yield what is wrong with the snapshots, whether they are counted or listed."""
    given = training.snapshots
    count, least = (given, given) if isinstance(given, int) else (len(given), min(given, default=1))
    if least < 1:
        yield f"training.snapshots cannot be {given}. Give a count or a list of updates, above 0."
    elif count > _MOST_SNAPSHOTS:
        yield f"training.snapshots cannot be {count}: the limit is {_MOST_SNAPSHOTS}."
    elif isinstance(given, int) and given > training.updates:
        yield f"training.snapshots ({given}) cannot exceed training.updates ({training.updates})."


def _size_problems(settings: Settings) -> Iterator[str]:
    """Yield a problem for each count that exceeds the one it is drawn from."""
    planner, histories = settings.planner, settings.histories
    all_pairs = histories.heldout * (histories.heldout - 1) // 2
    smaller_part = min(histories.train, histories.heldout)
    has_built_in_task = bool(set(settings.domains) - set(settings.tasks))
    oracle_states = settings.oracle.states if has_built_in_task else 0  # for CartPole alone
    for key, value, limit_name, limit in [
        ("planner.elites", planner.elites, "planner.population", planner.population),
        ("pairs.heldout", settings.pairs.heldout, "the pairs of histories.heldout", all_pairs),
        ("shards", settings.shards, "the histories of a part", smaller_part),
        ("oracle.states", oracle_states, "histories.heldout", histories.heldout),
    ]:
        if value > limit:
            yield f"{key} ({value}) cannot exceed {limit_name} ({limit})."


def _path_problems(key: str, path: str) -> Iterator[str]:
    """Yield a problem for each thing in a path that Snakemake would misread, and cannot escape."""
    expanded = expanduser(path)  # noqa: PTH111, since Path raises for an unknown user
    for pattern, cause in {
        r"[{}]": "hold braces, which Snakemake reads as wildcards",
        r"<[a-z][a-z0-9_]*>": "hold a word between < and >, which Snakemake reads as a variable",
        r"[\x00-\x1f]": "hold a tab or a line break, as a backslash in double quotes may make",
        r"^(\./+)*-": "begin with a hyphen, which jobs read as an option",
        r"^(\./+)*~": "begin with ~ and a name that is no user's",
    }.items():
        if re.search(pattern, expanded):
            yield f"{key} cannot {cause}: {path!r}. Use another name."


def _source_problems(key: str, source: str) -> Iterator[str]:
    """Yield what is wrong with a user's file or `file.py:Name`, without running it."""
    if problems := list(_path_problems(key, source)):
        yield from problems
        return
    try:
        check_source(source)
    except QpwmError as error:
        yield f"{key}: {error}"


def _task_problems(name: str, task: TaskSettings) -> Iterator[str]:
    """Yield what is wrong with one entry of `tasks`: its name, source, splits or policy."""
    if not re.fullmatch(_NAME, name) or name in ENVS or name.startswith(("suite", "chosen-")):
        yield (
            f"tasks cannot name a task '{name}'. Use lower-case letters, digits and hyphens, "
            "and no name of a built-in task or of their means."
        )
    if not is_id(task.source):
        yield from _source_problems(f"tasks.{name}.source", task.source)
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
        yield from _source_problems(f"tasks.{name}.policy", task.policy)
        if not is_code(task.policy):
            yield f"tasks.{name}.policy must be given as file.py:Name, not {task.policy}."


def _definition_problems(settings: Settings, name: str) -> Iterator[str]:
    """Yield what is wrong with one entry of `definitions`: its name, or how its parts combine."""
    condition, key = settings.definitions[name], f"definitions.{name}"
    if not re.fullmatch(_NAME, name) or name in REFERENCE_POLICIES or "-minus-" in name:
        yield (
            f"definitions cannot name a condition '{name}'. Use lower-case letters, digits "
            "and hyphens, with no '-minus-' and no reference policy's name."
        )
    if unknown := list(_unknown_parts(settings, name)):
        yield from unknown
        return
    objective = condition.objective or ""
    reads = OBJECTIVES[objective].reads if objective in OBJECTIVES else "replay"
    if not is_code(objective) and reads not in TARGETS[condition.targets]:
        valid = ", ".join(targets for targets, changes in TARGETS.items() if reads in changes)
        yield f"{key}.targets would change nothing that its objective reads. Valid: {valid}."
    if objective == "bisimulation" and condition.backbone not in BACKBONES:
        yield f"{key}: bisimulation needs the next-state distribution of rssm or tdmpc."
    if condition.sampler != "stratified" and not is_supervised(condition.objective):
        yield f"{key}.sampler would change nothing: its objective samples no histories."
    if objective and condition.like and condition.coefficient == 0:
        yield f"{key} has an objective and the coefficient 0. Give it a coefficient."


def _unknown_parts(settings: Settings, name: str) -> Iterator[str]:
    """Yield a problem for each part of a condition that names nothing that exists."""
    condition, key = settings.definitions[name], f"definitions.{name}"
    files = condition.files()
    for part, source in files.items():
        yield from _source_problems(f"{key}.{part}", source)
    if condition.objective and "objective" not in files:
        yield from unknown_names(f"{key}.objective", [condition.objective], OBJECTIVES)
    if "backbone" not in files:
        yield from unknown_names(f"{key}.backbone", [condition.backbone], BACKBONES)
    yield from unknown_names(f"{key}.targets", [condition.targets], TARGETS)
    if condition.selected_as:
        yield from unknown_names(
            f"{key}.selected_as", [condition.selected_as], settings.definitions
        )
