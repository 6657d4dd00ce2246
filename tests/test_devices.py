"""The GPU path, as far as a CPU can show it, and all of it where there is a GPU."""

import gc
from contextlib import contextmanager, nullcontext
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from qpwm import QpwmError
from qpwm.study.agent.models.devices import use_device
from qpwm.study.agent.planning.cem import plan_draws
from qpwm.study.agent.planning.planner import Planner
from qpwm.study.config.loading import load_settings
from qpwm.study.config.settings import PlannerSettings
from qpwm.study.fast.graphs import Graphed
from tests.conftest import CONDITIONS, CONVOLUTIONAL, VARIANTS, data_for, data_of, inference_of
from tests.data import training_data
from tests.running import in_full
from tests.toys import CORRIDOR

CEM = PlannerSettings(horizon=3, population=8, iterations=2, elites=2)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def short():
    """Short episodes, which keep traced graphs small."""
    return training_data(CORRIDOR.compile_task(), load_settings({"preset": "smoke"}))


def batch_of(trainer, update):
    return trainer.batches.pack([trainer.batches.draw(seed, update) for seed in trainer.seeds])


def planner_of(trainer, device):
    return Planner(inference_of(trainer, device), CEM, 0.9)


class Devices(TorchDispatchMode):
    """Records the device of every tensor that an operator takes or gives."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        tensors = [x for x in tree_leaves((args, kwargs, result)) if isinstance(x, torch.Tensor)]
        self.seen |= {tensor.device.type for tensor in tensors}
        return result


def test_static_batches_always_have_the_same_shapes(make_trainer):
    trainer = make_trainer("qp", [0, 1], static=True)
    layouts = [batch_of(trainer, update) for update in range(20)]
    assert len({str((widths, [part.shape for part in batch])) for widths, batch in layouts}) == 1


def test_that_shape_leaves_out_most_padding_and_a_larger_batch_keeps_its_own(make_trainer, data):
    trainer = make_trainer("qp", static=True, batch=50, auxiliary_batch=256)
    batches, lengths = trainer.batches, data.experience.histories.lengths
    assert all(batch_of(trainer, update)[0] is batches.fixed_widths for update in range(300))
    assert sum(batches.fixed_widths) < 306 * lengths.max() / 2
    longest, noise = np.full(50, lengths.argmax()), torch.zeros(50 * lengths.max(), 4)
    widths, batch = batches.pack([batches.draw(0, 0)._replace(episodes=longest, noise=noise)])
    assert widths is not batches.fixed_widths and (batch.weights > 0).sum() == len(noise)


@pytest.mark.parametrize("condition", CONDITIONS + VARIANTS)
def test_an_update_stays_on_its_device_and_never_reads_a_value(make_trainer, short, condition):
    """Tensors on the meta device have no values, so any synchronisation would raise."""
    trainer = make_trainer(condition, [0, 1], device="meta", static=True, on=short)
    widths, batch = batch_of(trainer, 0)
    batch = [part.to("meta") for part in batch]
    with Devices() as devices:
        trainer.step(widths, *batch)
    assert devices.seen == {"meta"}


@pytest.mark.parametrize("name", ["minigrid", "visual-gridworld"])
def test_so_does_one_on_wide_observations(make_trainer, name):
    trainer = make_trainer("bds", [0, 1], device="meta", static=True, on=data_of(name))
    widths, batch = batch_of(trainer, 0)
    assert trainer.step(widths, *(part.to("meta") for part in batch)).is_meta


@pytest.mark.parametrize("condition", ["base", "tdmpc-value"])
def test_the_planner_stays_on_its_device_and_never_reads_a_value(make_trainer, condition):
    planner = planner_of(make_trainer(condition), "meta")
    inputs = planner.model.start(4), plan_draws(CEM, 0, np.arange(4), 0).to("meta")
    with Devices() as devices:
        assert planner.plan_densely(*inputs).shape == (4,)
    assert devices.seen == {"meta"}


@pytest.mark.parametrize(
    "condition",
    ["qp-anchored", *in_full(*CONDITIONS, "qp-shuffled", "bisimulation", "tdmpc-value")],
)
def test_one_recorded_graph_replays_later_updates(make_trainer, short, condition):
    """As a CUDA graph would: forward, backward and Adam, with no Python in between."""
    eager, recorded = (make_trainer(condition, [0, 1], static=True, on=short) for _ in range(2))
    widths, batch = batch_of(recorded, 0)
    graph = make_fx(lambda *parts: recorded.step(widths, *parts))(*batch)
    eager.update()
    for update in (1, 2):
        with torch.no_grad():
            replayed = graph(*batch_of(recorded, update)[1])
        assert_close(replayed, eager.update())
    assert_close(recorded.learner.state_dict(), eager.learner.state_dict())


@pytest.mark.parametrize("condition", ["qp-anchored", *in_full(*CONDITIONS)])
def test_the_loss_compiles_as_one_graph(make_trainer, short, condition):
    eager, compiled = (make_trainer(condition, [0, 1], static=True, on=short) for _ in range(2))
    widths, batch = batch_of(eager, 0)
    torch.compiler.reset()
    learners = eager.learner, torch.compile(compiled.learner, fullgraph=True, backend="eager")
    gradients = [
        torch.autograd.grad(learner(widths, batch)["loss"].sum(), list(learner.parameters()))
        for learner in learners
    ]
    assert_close(*gradients)


def test_the_planner_compiles_as_one_graph(make_trainer):
    planner = planner_of(make_trainer("base"), "cpu")
    inputs = torch.linspace(-1, 1, 48).view(3, 16), plan_draws(CEM, 0, np.arange(3), 0)
    compiled = torch.compile(planner.plan_densely, fullgraph=True, backend="aot_eager")
    assert compiled(*inputs).tolist() == planner.plan_densely(*inputs).tolist()


@pytest.fixture
def failing_capture(monkeypatch):
    def refuse(graph):
        raise RuntimeError("operation not permitted when stream is capturing")

    for name, stand_in in {
        "synchronize": lambda: None,
        "Stream": lambda: None,
        "current_stream": lambda: None,
        "stream": nullcontext,
        "CUDAGraph": lambda: None,
        "graph": refuse,
    }.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)


def test_a_failed_capture_warns_once_and_loses_no_call(failing_capture):
    total = torch.zeros(())
    add = Graphed(total.add_, torch.device("cpu"), "update")
    with pytest.warns(UserWarning, match="update could not be captured.*not permitted") as caught:
        sums = [add(torch.tensor(x)).item() for x in (1.0, 10.0, 100.0, 1000.0)]
    assert sums == [1, 11, 111, 1111] and len(caught) == 1


def test_a_captured_graph_is_replayed_on_each_new_input(failing_capture, monkeypatch):
    """The stand-in records calls during capture, as CUDA does, and makes them on replay."""
    total, recorded, capturing = torch.zeros(()), [], []

    def add(x):
        recorded.append(x) if capturing else total.add_(x)
        return total

    @contextmanager
    def capture(graph):
        capturing.append(gc.isenabled())
        yield
        assert capturing.pop() is False

    graph = SimpleNamespace(replay=lambda: [total.add_(x) for x in recorded])
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    graphed = Graphed(add, torch.device("cpu"), "update")
    assert [graphed(torch.tensor(x)).item() for x in (1.0, 10.0, 100.0)] == [1, 11, 111]
    assert len(recorded) == 1 and gc.isenabled()


def test_the_gpu_planner_fills_and_trims_its_fixed_batch(make_trainer, failing_capture):
    planner = planner_of(make_trainer("base"), "cpu")
    latents, draws = torch.linspace(-1, 1, 112).view(7, 16), plan_draws(CEM, 0, np.arange(7), 0)
    assert planner._plan_on_graph(latents, draws).tolist() == planner(latents, draws).tolist()


def test_asking_for_a_missing_gpu_says_what_to_do(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(QpwmError, match="finds no GPU"):
        use_device("cuda", 1)


@needs_gpu
@pytest.mark.filterwarnings("error:.*CUDA graph")
@pytest.mark.parametrize("condition", CONDITIONS)
def test_captured_updates_equal_those_of_a_cpu(make_trainer, condition):
    cpu, gpu = (make_trainer(condition, [0, 1], device=device) for device in ("cpu", "cuda"))
    for _ in range(5):
        assert_close(gpu.update().cpu(), cpu.update(), rtol=1e-3, atol=1e-4)


@needs_gpu
@pytest.mark.filterwarnings("error:.*CUDA graph")
@pytest.mark.parametrize(
    ("domain", "condition"),
    [
        *product(["keybox", "cartpole", "minigrid", "visual-ring"], [*CONDITIONS, "qp-anchored"]),
        *product(["gridworld"], VARIANTS),
        *product(["visual-ring"], CONVOLUTIONAL),
        ("position-cartpole", "qp-stress"),
    ],
)
def test_so_do_those_of_other_tasks_and_conditions(make_trainer, domain, condition):
    data = data_for(domain, condition)
    cpu, gpu = (
        make_trainer(condition, [0, 1], device=device, on=data) for device in ("cpu", "cuda")
    )
    for _ in range(3):
        assert_close(gpu.update().cpu(), cpu.update(), rtol=2e-3, atol=1e-4)


@needs_gpu
def test_a_batch_too_large_for_the_graph_is_learned_from_all_the_same(make_trainer, monkeypatch):
    monkeypatch.setattr("qpwm.study.agent.training.batches._MARGIN", 0.5)
    cpu, gpu = (make_trainer("qp", [0, 1], device=device) for device in ("cpu", "cuda"))
    assert 3 < sum(batch_of(gpu, n)[0] is gpu.batches.fixed_widths for n in range(20)) < 17
    for _ in range(20):
        assert_close(gpu.update().cpu(), cpu.update(), rtol=1e-3, atol=1e-4)


@needs_gpu
@pytest.mark.filterwarnings("error:.*CUDA graph")
def test_the_captured_planner_chooses_as_a_cpu_does(make_trainer, float64):
    cpu, gpu = (planner_of(make_trainer("base"), device) for device in ("cpu", "cuda"))
    latents, draws = torch.linspace(-1, 1, 960).view(60, 16), plan_draws(CEM, 0, np.arange(60), 0)
    assert gpu(latents.cuda(), draws).tolist() == cpu(latents, draws).tolist()
