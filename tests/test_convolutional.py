"""The convolutional encoder, against PyTorch's layers convolutions."""

import pytest
from torch.nn.functional import conv2d
from torch.testing import assert_close

from qpwm import QpwmError
from qpwm.study.agent.models.convolutional import LAYERS
from qpwm.study.config.loading import load_settings
from tests.conftest import data_of, inference_of


@pytest.fixture
def trainer(make_trainer, float64):
    return make_trainer("stress-conv", seeds=[3, 4], on=data_of("visual-gridworld"))


def test_its_products_are_strided_convolutions(trainer):
    model, frames = trainer.learner.model, trainer.learner.bank[:5]
    embedded, weights = model.embed(frames.expand(2, -1, -1)), model.weights()
    for m in range(2):
        layers = {name: stack[m] for name, stack in weights.items()}
        x = (frames / layers["feature_unit"]).view(5, 64, 64, 3).permute(0, 3, 1, 2)
        for name, (side, width) in LAYERS.items():
            kernel = layers[f"convolutions.{name}.weight"].view(side, side, -1, width)
            bias = layers[f"convolutions.{name}.bias"].flatten()
            x = conv2d(x, kernel.permute(3, 2, 0, 1), bias, stride=side).relu()
        x = x.permute(0, 2, 3, 1).flatten(1)
        x = (x @ layers["encoder.0.weight"] + layers["encoder.0.bias"]).relu()
        assert_close(embedded[m], x @ layers["encoder.1.weight"] + layers["encoder.1.bias"])


def test_every_layer_learns_and_the_inference_model_sees_as_the_trained_one(trainer):
    model, bank = trainer.learner.model, data_of("visual-gridworld").experience.bank
    before = {name: w.clone() for name, w in model.convolutions.state_dict().items()}
    trainer.update()
    assert all((w != before[name]).any() for name, w in model.convolutions.state_dict().items())
    embedded = model.embed(trainer.learner.bank[:5].expand(2, -1, -1))
    assert_close(inference_of(trainer).embed(bank[:5]), embedded[0])


def test_it_is_refused_without_images(make_trainer):
    with pytest.raises(QpwmError, match=r"base-conv needs images. Take keybox out of encoders"):
        load_settings({"encoders": {"domains": ["keybox"]}})
    with pytest.raises(QpwmError, match=r"multiples of 16.*Use the backbone rssm"):
        make_trainer("base-conv")
