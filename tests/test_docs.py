"""Every Python block of the manual runs as printed, a page's blocks one after another."""

import doctest
import re
import shutil

import pytest
import torch

from qpwm.objectives import stress
from tests.running import RESULTS, ROOT
from tests.stages import in_process

BLOCKS = {
    page.name: blocks
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S))
}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """What the pages' commands leave behind, at the smoke preset's size."""
    folder = tmp_path_factory.mktemp("checkout")
    targets = "quickstart_episodes", "export_train", "export_heldout"
    in_process(folder, *targets, config=["domains=gridworld", "conditions=[md,qp]"])
    (folder / "results").mkdir()
    (folder / RESULTS).rename(folder / "results/laptop")
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copy(ROOT / "examples/task/tiger.pomdp", folder)
    return folder


@pytest.mark.parametrize("page", BLOCKS)
def test_a_pages_python_runs(page, checkout, monkeypatch):
    monkeypatch.chdir(checkout)
    names = {}
    for number, block in enumerate(BLOCKS[page], 1):
        exec(compile(block, f"{page}, block {number}", "exec"), names)
    if page == "your-method.md":  # it only defines an objective
        points = torch.tensor([[0.0, 0], [3, 4]], requires_grad=True)
        (loss := names["stress"](points, 1 - torch.eye(2))).backward()
        assert loss == 8 and points.grad.isfinite().all()


def test_a_docstrings_example_prints_what_it_says():
    assert doctest.testmod(stress) == (0, 1)
