"""`table_memory` and `figure_memory`, appendix G: what imagination keeps of the cue, by depth.

A model sees an episode until the exact belief is certain, and then imagines a recorded random walk
that can neither end the episode nor give the goal away. Goal recovery is the accuracy of a logistic
regression, fitted anew at each depth on half of the episodes. Choice error is how often the agent
then fails, planning on from the imagined latent. Imagination is deterministic, so recovery can read
even a faint trace; the choice shows whether the model can use it.
"""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from qpwm.errors import Inapplicable
from qpwm.metrics.iqd import iqd_columns
from qpwm.plotting import canvas
from qpwm.storage.files import Provenance
from qpwm.streams import stream, uniform
from qpwm.study.agent.models.backbone import InferenceModel
from qpwm.study.agent.models.diagnostics import filtered_states, latent_distances
from qpwm.study.agent.planning.cem import plan_draws
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.loading import parse_section
from qpwm.study.config.settings import PlannerSettings
from qpwm.study.config.suite import SUITE
from qpwm.study.reports.declarations import (
    Audit,
    Report,
    domains_among,
    from_audit,
    heldout,
    memory_arguments,
)
from qpwm.study.reports.results import Results, select
from qpwm.study.reports.shared import chance
from qpwm.study.reports.style import band_style, finish, line_style
from qpwm.study.reports.table import Row, Table, contrast_label, pivot, row
from qpwm.study.storage.audits import audit_models, save_audit
from qpwm.study.storage.data import DataFolder
from qpwm.study.storage.frames import WHY_NOT
from qpwm.study.workflow.layout import terminal_runs
from qpwm.tasks.distributions import choose
from qpwm.tasks.episodes import Episodes, PackedHistories, play
from qpwm.tasks.finite.beliefs import BeliefGraph
from qpwm.tasks.finite.simulator import Tabular
from qpwm.tasks.responses.pairing import heldout_pairs
from qpwm.tasks.responses.pairs import HeldoutPairs
from qpwm.tasks.settings import ResponseSettings
from qpwm.tasks.task import Task

AUDIT = Audit(
    stores=heldout("pairs"),
    runs=lambda settings, domain: terminal_runs(settings, [domain], settings.memory.conditions),
    arguments=memory_arguments,
)
TABLE = Report(
    "Memory of the cue in imagination",
    "The last row is the paired change from the first step to the last.",
    from_audit("memory", domains_among("gridworld")),
)
FIGURE = Report(
    "The cue in imagination",
    "A model forgets if goal recovery falls towards the constant guess as it imagines more steps.",
    TABLE.needs,
)

_OVERSAMPLING = 4  # episodes played for each that must see the cue in time
_HEADINGS = {
    "observation_mse": "observation MSE",
    "goal_probe_accuracy": "linear goal recovery",
    "iqd": "IQD",
    "terminal_choice_error": "terminal-choice error",
    "timeout": "of which time-outs",
}
_UNRECORDED = "This audit did not record its chance level. Run it again with --forcerun to have it."


def measure(
    data: Path, out: Path, depth: int, episodes: int, planner: str, choices: int, runs: list[Path]
) -> None:
    """Measure what the models of RUNS keep of the cue, as they imagine 1 to DEPTH steps.

    CHOICES of the EPISODES are played to their end. PLANNER is that config section as JSON.
    """
    folder, cem = DataFolder(data), parse_section(PlannerSettings, planner)
    made_by = folder.made_by("heldout/pairs")
    build, key = ResponseSettings(**made_by["responses"]), stream(made_by["data_seed"], "memory")
    try:
        trial = memory_trial(folder.task, depth, episodes, made_by["heldout_pairs"], build, key)
    except Inapplicable as reason:
        if made_by["domain"] in SUITE:
            raise
        return save_audit(out, pd.DataFrame({"domain": []}), made_by | {WHY_NOT: str(reason)}, [])

    def curve(model: InferenceModel, run: Provenance, _: Path) -> Iterator[dict[str, float]]:
        """Measure one run's model at every depth."""
        plan = Planner(model, cem, run["training"]["discount"])
        return memory_curve(plan, trial, choices, stream(run["seed"], "planner", "memory"))

    sizes = {"episodes": episodes, "choices": min(choices, episodes - episodes // 2)}
    sizes |= {"depth": depth, "most_choices": choices}
    made_by |= {"memory": sizes, "planner": asdict(cem)}
    audit_models(out, runs, made_by, curve, varying=["kl_weight"])


class Trial(NamedTuple):
    """E episodes that saw the cue and then wandered. The probe is fitted on the first half."""

    tables: Tabular
    prefixes: PackedHistories  # up to the cue
    goals: np.ndarray  # [E] which value the hidden variable has
    actions: np.ndarray  # [depth, E]
    frames: np.ndarray  # [depth, E] what was seen after them, which the model is not shown
    states: np.ndarray  # [depth, E]
    pairs: list[HeldoutPairs]  # at each depth, within the second half


def harmless_actions(tables: Tabular) -> np.ndarray:
    """Mark [O, A] the actions after which, whatever state showed O, the episode can still be won.

    Such an action does not end the episode. A walk on these depends on the observation alone, so
    its actions cannot give the goal away.
    """
    winnable = tables.success
    while True:
        grown = winnable | (tables.after_step(winnable.astype(float)) > 0).any(1)
        if np.array_equal(grown, winnable):
            break
        winnable = grown
    in_play = winnable & ~tables.terminal
    harms = (tables.after_step((~in_play).astype(float)) > 0) & in_play[:, None]
    state, entry = np.nonzero(tables.emission.probabilities)
    harmless = np.ones((len(tables.observations), tables.n_actions), bool)
    np.logical_and.at(harmless, tables.emission.values[state, entry], ~harms[state])
    return harmless


def memory_trial(
    task: Task, depth: int, count: int, n_pairs: int, responses: ResponseSettings, key: int
) -> Trial:
    """Record `count` harmless walks that see the cue and then last `depth` steps more.

    The cue is the step at which the exact belief becomes certain of the hidden variable. Raises
    Inapplicable if the task has no success or no such cue.
    """
    if not (tables := task.tables("The memory audit")).success.any():
        raise Inapplicable("The memory audit needs a task that defines success.")
    played, graph = _wander(tables, _OVERSAMPLING * count, key), BeliefGraph(tables)
    whole = played.histories
    (lasted,) = np.nonzero(~played.ended)
    traces = [graph.trace(*whole[episode]) for episode in lasted.tolist()]
    nodes = np.array(traces, np.int64).reshape(-1, tables.horizon + 1)  # the belief at each step
    beliefs = graph.distributions()
    marginals = task.belief_target.marginals(beliefs)
    certain = np.isclose(marginals.max(1), 1)[nodes[:, : max(0, tables.horizon + 1 - depth)]]
    if len(kept := np.flatnonzero(certain.any(1))[:count]) < count:
        raise Inapplicable(
            f"Only {len(kept)} of {len(whole)} walks see a cue and last {depth} steps more. "
            "Lower memory.depth, or choose a task with a cue."
        )
    cue = certain[kept].argmax(1)
    times = cue + np.c_[1 : depth + 1]
    steps = whole.offsets[lasted[kept]] + times

    measured, pairs = slice(count // 2, None), []
    for at_depth in nodes[kept, times][:, measured]:
        profiles = task.profiles(beliefs.take(at_depth), responses, stream(key, "responses"))
        most = len(at_depth) * (len(at_depth) - 1) // 2
        pairs.append(heldout_pairs(profiles, min(n_pairs, most), stream(key, "pairs")))
    goals = marginals[nodes[kept, cue]].argmax(1)
    if len(set(goals[: count // 2])) < 2:
        raise Inapplicable(
            "Every walk first becomes certain of the same thing, so there is no cue."
        )
    recorded = whole.actions[steps], whole.observations[steps], played.states[steps]
    return Trial(tables, whole.prefixes(lasted[kept], cue + 1), goals, *recorded, pairs)


def memory_curve(
    planner: Planner, trial: Trial, n_choices: int, key: int
) -> Iterator[dict[str, float]]:
    """Imagine a trial's actions with one model, and yield its measures after each step."""
    model, bank, half = planner.model, trial.tables.observations, len(trial.goals) // 2
    latents, choosing = filtered_states(model, bank, trial.prefixes), slice(half, half + n_choices)
    evidence = model.embed(bank)
    for step, pairs in enumerate(trial.pairs):
        latents = model.imagine(latents, torch.tensor(trial.actions[step]).long())
        errors = model.observation_errors(latents[half:], bank[trial.frames[step, half:]])
        states = trial.states[step, choosing]
        last = _play_on(planner, trial.tables, evidence, latents[choosing], states, key)
        yield {
            "depth": step + 1,
            "observation_mse": float(errors.mean()),
            "goal_probe_accuracy": probe_accuracy(
                latents[:, : model.latent_size].numpy(), trial.goals, half
            ),
            "goal_probe_chance": np.bincount(trial.goals[half:]).max() / len(trial.goals[half:]),
            **iqd_columns(
                latent_distances(latents[half:, : model.latent_size], pairs), pairs.distances
            ),
            "terminal_choice_error": float(np.mean(~trial.tables.success[last])),
            "timeout": float(np.mean(~trial.tables.terminal[last])),
        }


def probe_accuracy(latents: np.ndarray, goals: np.ndarray, n_fitted: int) -> float:
    """Fit a logistic regression on the first `n_fitted` rows, and give its accuracy on the rest."""
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    probe.fit(latents[:n_fitted].astype(float), goals[:n_fitted])
    return float(probe.score(latents[n_fitted:].astype(float), goals[n_fitted:]))


def _wander(tables: Tabular, count: int, key: int) -> Episodes:
    """Play episodes of random harmless actions, or of any action where none is harmless."""
    harmless = harmless_actions(tables)
    chances = (harmless | ~harmless.any(1, keepdims=True)).astype(float)

    def policy(time: int, episodes: np.ndarray, _: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Draw an action for each running episode, given its frame."""
        return choose(chances[frames], uniform(stream(key, "actions"), episodes, time))

    return play(tables, policy, count, key)


def _play_on(
    planner: Planner,
    tables: Tabular,
    evidence: Tensor,
    latents: Tensor,
    states: np.ndarray,
    key: int,
) -> np.ndarray:
    """Let agents go on from these latents and states to the end, and return their last states."""
    model, last, running = planner.model, states.copy(), np.arange(len(states))
    for time in range(tables.horizon):
        actions = planner(latents, plan_draws(planner.settings, key, running, time))
        last[running], _ = tables.step(last[running], actions.numpy(), key, running, time)
        goes_on = ~tables.terminal[last[running]]
        if len(running := running[goes_on]) == 0:
            break
        frames = tables.observe(last[running], key, running, time + 1)
        latents = model.observe(latents[goes_on], actions[goes_on], evidence[frames])
    return last


def table(results: Results) -> Table:
    """Tabulate every measure at every depth, with a view for each domain and condition."""
    rows, views = pd.DataFrame(depth_rows(results, results.audit)).assign(**results.stamp()), {}
    for (domain, name), cells in for_reading(rows).groupby(["domain", "condition"], sort=False):
        guess = select(results.audit, domain=domain)["goal_probe_chance"].iloc[0]
        heading = f"{domain}, {name} (a constant guess recovers {guess:.2f})"
        views[heading] = pivot(cells, "depth", "quantity", digits=3)
    return Table(TABLE.title, rows.drop(columns="line"), views, notes(results))


def figure(results: Results) -> Figure:
    """Plot each measure against the number of imagined steps, with a row of panels per domain."""
    domains = results.values("domain")
    quantities = [quantity for quantity in _HEADINGS if quantity != "timeout"]
    drawn, panels = canvas(len(domains), len(quantities))
    for domain, domain_panels in zip(domains, panels, strict=True):
        audit = select(results.audit, domain=domain)
        panel_of = dict(zip(quantities, domain_panels, strict=True))
        for quantity, axes in panel_of.items():
            for condition, models in audit.groupby("condition", sort=False):
                seeds = models.groupby("depth")[quantity]
                axes.plot(mean := seeds.mean(), **line_style(condition))
                axes.fill_between(mean.index, seeds.min(), seeds.max(), **band_style(condition))
            axes.set(title=domain, xlabel="imagined steps", ylabel=_HEADINGS[quantity])
            top = axes.get_ylim()[1] if quantity == "observation_mse" else 1
            axes.set_ylim(-0.03 * top, 1.03 * top)
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5]))
        guess, recovery = audit["goal_probe_chance"].iloc[0], panel_of["goal_probe_accuracy"]
        recovery.axhline(guess, color="black", lw=0.7, ls=":", label="constant guess")
        if len(levels := audit.groupby("depth")["iqd_chance"].mean().dropna()):
            panel_of["iqd"].plot(levels, **chance.STYLE)
    return finish(drawn, results, f"{TABLE.title}: mean and range over seeds", intervals=False)


def depth_rows(results: Results, audit: pd.DataFrame) -> Iterator[Row]:
    """Yield each measure at each depth, and then its paired change from the first to the last.

    A row's `line` names it in a view, and is not for the CSV.
    """
    for (domain, condition), models in audit.groupby(["domain", "condition"], sort=False):
        for quantity in _HEADINGS:
            if models[quantity].isna().all():  # a decoder-free model predicts no observation
                continue
            values = {}
            for depth, at_depth in models.groupby("depth"):
                values[depth] = results.matched(at_depth, quantity)
                key = domain, condition, f"depth-{depth}"
                if quantity == "iqd":
                    rows = list(chance.iqd_rows(results, at_depth, *key))
                else:
                    rows = [row(quantity, *key, results.interval(values[depth]))]
                yield from (found | {"depth": depth, "line": str(depth)} for found in rows)
            first, last = min(values), max(values)
            change = results.interval(values[last] - values[first])
            split = contrast_label(f"depth-{last}", f"depth-{first}")
            yield row(quantity, domain, condition, split, change) | {
                "line": f"{last} minus {first}"
            }


def for_reading(rows: pd.DataFrame) -> pd.DataFrame:
    """Put headings in place of those rows' quantities, and their `line` in place of `depth`."""
    return rows.assign(depth=rows["line"]).replace({"quantity": _HEADINGS | chance.HEADINGS})


def notes(results: Results) -> list[str]:
    """Write the notes of a table of this audit."""
    sizes = results.settings["memory"]
    method = (
        "A model sees an episode up to its cue, then imagines the recorded actions that follow. "
        f"Half of {sizes['episodes']:,} episodes fit the probe, and the others are measured. In "
        f"{sizes['choices']} of those the agent goes on from the imagined state, and errs unless "
        "it succeeds. Brackets are 95% bootstrap intervals over seeds."
    )
    unrecorded = [_UNRECORDED] if results.audit["iqd_chance"].isna().any() else []
    return [*results.notes(), method, chance.NOTE, *unrecorded]
