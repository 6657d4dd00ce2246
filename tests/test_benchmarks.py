"""What the benchmarks rest on. Nothing here is timed."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
from torch.utils.flop_counter import FlopCounterMode

from benchmarks import ROOT
from benchmarks.sample import PATH, current_arrays, load_sample
from benchmarks.training import useful_flops
from tests.reference.training import reference_terms

BARE = """
import sys
absent = "gymnasium pandas pydantic safetensors scipy sklearn typer yaml zarr"
sys.modules.update(dict.fromkeys(absent.split()))
import benchmarks.__main__, benchmarks.gpu, benchmarks.shortcuts, benchmarks.training as bench
sample = bench.load_sample()
for condition in sample.presets["laptop"]["definitions"]:
    config = sample.config("laptop", condition)
    sample.trainer(config, fast=False).update()
    print(condition, bool(sample.trainer(config).update().isfinite().all()))
"""


def test_the_stored_sample_is_current():
    with np.load(PATH) as stored:
        for name, array in current_arrays().items():
            if name == "groups":  # k-means may settle elsewhere on another machine
                continue
            same = array == stored[name] if name == "facts" else np.allclose(array, stored[name])
            assert same, f"{name} has changed: run python -m benchmarks.sample"


def test_the_training_benchmark_needs_only_torch_and_numba():
    output = subprocess.check_output([sys.executable, "-c", BARE], cwd=ROOT, text=True)
    assert output.count("True") == 6


def test_useful_work_is_no_more_than_torch_counts_with_no_padding():
    sample = load_sample()
    recipe = sample.config("paper", "base")
    trainer = sample.trainer(replace(recipe, training=replace(recipe.training, batch=1)))
    with FlopCounterMode(display=False) as counter:
        terms = reference_terms(trainer.learner, trainer.config, sample, trainer.batches.draw(0, 0))
        terms["loss"].backward()
    assert 0.8 < useful_flops(trainer, 0) / counter.get_total_flops() <= 1
