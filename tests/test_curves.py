"""The learning curves show early snapshots, however those are spaced."""

import pandas as pd
import pytest

from qpwm.plotting import canvas
from qpwm.study.reports.tables.curves import _draw_methods


@pytest.mark.parametrize(
    ("updates", "scale"),
    [([30], "linear"), ([7, 15, 22, 30], "linear"), ([250, 500, 2000, 20000], "log")],
)
def test_snapshots_that_spread_out_get_a_logarithmic_axis(updates, scale):
    episodes = pd.DataFrame({"update": updates, "condition": "base", "seed": 0, "success": 1.0})
    axes = canvas(1, 1)[1].item()
    _draw_methods(axes, episodes, "success")
    assert axes.get_xscale() == scale
