"""How much work a job does, counted from the settings. `costs.csv` gives the price of each count.

A job is named by its log, as in train/runs/gridworld/qp/1/10_11_12: its stage, and then its key.
"""

from collections.abc import Callable
from typing import NamedTuple

from qpwm.envs import ENVS, LADDER
from qpwm.study.agent.objectives import OBJECTIVES, is_supervised
from qpwm.study.config.settings import ModelSettings, Settings
from qpwm.study.workflow.layout import SWEEP, TERMINAL, training_config
from qpwm.tasks.responses.pairs import FEW_CLASSES, MAX_CLASSES
from qpwm.tasks.simulator import DEFAULT_HORIZON

Work = dict[str, float]  # each count, by its name in the table

_WITH_TORCH = {"imports": 1, "torch": 1}
_IMAGE_VALUES = 64 * 64 * 3
# These are not known until a job has run, so they are guesses.
_FINITE_EPISODE = 0.4  # the share of the horizon that passes before a finite task's episode ends
_HISTORY_LENGTH = 1 / 3  # likewise, for a history of random play
_ROLLOUT_STEPS = 300  # of all of a custom task's tests together


class _Domain(NamedTuple):
    """What the counts depend on, of a domain."""

    horizon: int
    steps: float  # of a typical episode
    splits: int
    images: bool = False
    particles: bool = False  # its beliefs come from a particle filter
    continuous: bool = False  # its profiles hold sampled returns, so no two are alike
    replay_episodes: int = 0  # known only of a custom task


def domain_of(job: str) -> str:
    """Return the name of the domain that a job works on, or "" for a job that names none."""
    stage, *key = job.split("/")
    place = 1 if stage in ("train", "evaluate", "audit") else 0
    return key[place] if len(key) > place and stage != "agents" else ""


def work_of(settings: Settings, job: str, stepped_in_python: bool = False) -> Work:
    """Count a job's work. `stepped_in_python` says that its task is custom and not finite."""
    stage, *key = job.split("/")
    if stage == "agents":  # whose key is a task, its steps, and a run
        return {"jobs": 1, **_WITH_TORCH, "agent steps": int(key[1])}
    if stage not in _STAGES:  # a table, a figure, a selection or the like
        return {"jobs": 1, **_WITH_TORCH}
    domain = _domain(settings, domain_of(job), stepped_in_python)
    return {"jobs": 1, **_STAGES[stage](settings, domain, key)}


def _domain(settings: Settings, name: str, stepped_in_python: bool) -> _Domain:
    """Describe a domain without compiling it."""
    if task := settings.tasks.get(name):
        horizon = task.horizon or DEFAULT_HORIZON  # the environment's is known once it is compiled
        return _Domain(
            horizon,
            steps=horizon,
            splits=1 + len(task.splits),
            particles=stepped_in_python,
            continuous=stepped_in_python,
            replay_episodes=task.episodes,
        )
    entry = ENVS[name]
    return _Domain(
        entry.horizon,
        steps=entry.horizon * (_FINITE_EPISODE if entry.finite else 1),
        splits=3 if entry.finite and name not in LADDER else 2,  # id and shift, and perhaps delay
        images=entry.inference == "vae",
        particles=entry.inference != "exact",
        continuous=not entry.finite,
    )


# The data stages. A key is a domain, a part such as "train", and for a shard its "2-of-4".


def _replay_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count the steps of the offline episodes, which take time only in plain Python."""
    episodes = domain.replay_episodes * settings.replay.fraction
    return {"environment steps": episodes * domain.steps}


def _histories_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count the steps of random play, which take time only in plain Python."""
    histories = settings.histories.train + settings.histories.heldout
    return {"environment steps": histories * domain.horizon}


def _vae_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count the frames that the VAE is trained on."""
    return {**_WITH_TORCH, "VAE frames": settings.vae.frames * settings.vae.epochs}


def _posteriors_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count the particles that are filtered. An exact filter is too quick to count."""
    if not domain.particles:
        return {}
    particles = _histories_in(settings, key[1]) * settings.beliefs.particles
    steps = particles * domain.horizon * _HISTORY_LENGTH
    return {"imports": 1, "particles": particles, "environment steps": steps}


def _responses_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count a build of profiles, or one shard of it. Joining shards is counted as a whole build."""
    shards = int(key[2].rpartition("-")[2]) if len(key) > 2 else 1
    histories = _histories_in(settings, key[1]) / shards
    rollouts = histories * settings.responses.rollouts
    work = {"imports": 1, "environment steps": rollouts * _ROLLOUT_STEPS}
    work["continuous rollouts" if domain.continuous else "finite rollouts"] = rollouts
    joins_shards = shards == 1 and settings.shards > 1
    return work | _loaded_profiles(settings, domain, histories) if joins_shards else work


def _pairs_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count the profiles and distances that are held while pairs are made."""
    histories = _histories_in(settings, key[1])
    work = {"imports": 1, **_loaded_profiles(settings, domain, histories)}
    if not domain.continuous:  # at worst, no two histories have the same profile
        work["distances held"] = min(histories, FEW_CLASSES) ** 2
    return work


def _export_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count an export, which makes pairs and holds the distance of every two histories."""
    pairs = _histories_in(settings, key[1]) ** 2
    work = _pairs_work(settings, domain, key) | {"distances held": pairs}
    if domain.continuous:
        work |= {"compared returns": pairs * settings.responses.rollouts, "distances saved": pairs}
    return work


def _oracle_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count the returns that a fitted oracle samples. An exact one is too quick to count."""
    if not domain.continuous:
        return {}
    oracle = settings.oracle
    return {
        "oracle returns": oracle.states * oracle.masses * oracle.returns * oracle.iterations,
        "environment steps": settings.histories.heldout * _ROLLOUT_STEPS * domain.horizon,
    }


def _histories_in(settings: Settings, part: str) -> int:
    """Return the number of histories in the part "train" or "heldout"."""
    return settings.histories.train if part == "train" else settings.histories.heldout


def _loaded_profiles(settings: Settings, domain: _Domain, histories: float) -> Work:
    """Count what a job holds when it loads the profiles of so many histories."""
    if domain.continuous:
        return {"loaded returns": histories * settings.responses.rollouts}
    return {"loaded profiles": histories}


# The stages that train or play. A key is a run's folder, with a stack's seeds as in "10_11_12".


def _training_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count the training of one stack of seeds: the world model's work, then the objective's."""
    series, name, condition, coefficient, stack = key
    config = training_config(settings, series, name, condition, coefficient)
    model, training, objective = config.model, config.training, config.condition.objective
    seeds = len(stack.split("_"))
    updates = seeds * training.updates
    auxiliary = training.auxiliary_batch if is_supervised(objective) else 0
    steps = training.batch * domain.steps  # of one update
    kept = len(training.snapshot_updates) + 1  # the last is saved twice

    work = {
        **_WITH_TORCH,
        "unrolled steps": training.updates * domain.horizon,
        "weight steps": updates * steps * _weights(model),
        "auxiliary steps": updates * auxiliary * domain.steps * model.latent,
        "latents held": seeds * (training.batch + auxiliary) * domain.horizon * model.latent,
        "weights held": seeds * kept * _weights(model, domain.images),
    }
    work["weights saved"] = work["weights held"]
    if domain.images:
        work["image steps"] = updates * steps * model.hidden
    if config.condition.backbone == "rssm-conv":
        work["convolved frames"] = updates * steps
    elif config.condition.backbone != "rssm" or (objective and not auxiliary):  # not fused
        work["PyTorch weight steps"] = work["weight steps"]
    if not auxiliary:
        return work

    histories = settings.histories.train
    work |= _loaded_profiles(settings, domain, histories)
    if objective == "md":
        work["decoded pairs"] = updates * auxiliary**2 * model.latent
    if not domain.continuous:
        # A control may make every history's profile differ from every other's.
        controlled = config.condition.targets != "plain" and histories <= MAX_CLASSES
        work["distances held"] = (histories if controlled else min(histories, FEW_CLASSES)) ** 2
    elif objective in ("tr", "tr-shuffled"):
        samples = auxiliary * training.return_samples
        work |= {"predicted returns": updates * samples, "returns held": seeds * samples}
    elif objective not in OBJECTIVES or OBJECTIVES[objective].reads == "distances":
        work["compared returns"] = updates * auxiliary**2 * settings.responses.rollouts
    return work


def _evaluation_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count the plays of one run, which depend on its series."""
    series, snapshots = key[0], len(settings.training.snapshot_updates)
    if series == TERMINAL and settings.evaluation.curves == "all":
        plays = snapshots * domain.splits
    elif series == TERMINAL:
        plays = snapshots - 1 + domain.splits
    elif series == SWEEP and settings.selection.by == "final":
        plays = 1
    else:
        plays = snapshots
    return _planning_work(settings, domain, plays, models=snapshots)


def _reference_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count the reference policies' episodes. One of them plans, and is priced as a model is."""
    return _planning_work(settings, domain, plays=domain.splits, models=0)


def _audit_work(settings: Settings, domain: _Domain, key: list[str]) -> Work:
    """Count an audit as one play for each seed, unless it is known to play many more."""
    audit, seeds, memory = key[0], len(settings.seeds), settings.memory
    plays_per_model = memory.depth / 2  # a play at each depth, of about half an episode
    kl_runs = len(settings.tuning_seeds) * len(settings.sensitivity.kl_weights)
    plays = {
        "memory": seeds * len(memory.conditions) * plays_per_model,
        "memory_sensitivity": kl_runs * len(memory.conditions) * plays_per_model,
        "severity": seeds * (len(settings.conditions) + 1) * 6,  # six grades of shift
    }.get(audit, seeds)
    work = _planning_work(settings, domain, plays, models=seeds * len(settings.conditions))
    if audit in ("calibration", "reliability"):  # these filter and test held-out histories afresh
        for count in (_posteriors_work, _responses_work):
            steps = count(settings, domain, ["", "heldout"]).get("environment steps", 0)
            work["environment steps"] += steps
    return work | {"distances held": settings.histories.heldout**2}


def _planning_work(settings: Settings, domain: _Domain, plays: float, models: int) -> Work:
    """Count so many plays. In one play, one model plans through the episodes of one split."""
    actions = plays * settings.evaluation.episodes * domain.steps
    planner = settings.planner
    imagined = actions * planner.population * planner.iterations * planner.horizon
    return {
        **_WITH_TORCH,
        "planned actions": actions,
        "environment steps": actions,
        "imagined steps": imagined * settings.model.latent,
        "weights held": models * _weights(settings.model, domain.images),
    }


def _weights(model: ModelSettings, images: bool = False) -> int:
    """Count a world model's weights. Those that touch an observation matter only for `images`."""
    h, z, hidden = model.deterministic, model.stochastic, model.hidden
    recurrent = 3 * h * (h + z)
    prior_and_posterior = 2 * hidden * (h + 2 * z) + hidden**2
    heads = 4 * hidden * (h + z)  # observation, reward, continuation and value
    encoder_and_decoder = 2 * hidden * _IMAGE_VALUES if images else 0
    return recurrent + prior_and_posterior + heads + encoder_and_decoder


_STAGES: dict[str, Callable[[Settings, _Domain, list[str]], Work]] = {
    "replay": _replay_work,
    "histories": _histories_work,
    "vae": _vae_work,
    "posteriors": _posteriors_work,
    "responses": _responses_work,
    "pairs": _pairs_work,
    "export": _export_work,
    "oracle": _oracle_work,
    "train": _training_work,
    "evaluate": _evaluation_work,
    "yardsticks": _reference_work,
    "audit": _audit_work,
}
