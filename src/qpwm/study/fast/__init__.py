"""Faster ways to compute what `qpwm.study.agent` defines. Each is tested against the code there.

| Module       | Stands in for             | For               | Chosen in                 |
| `update`     | `Learner` and autograd    | the RSSM on a CPU | `training/trainer.py`     |
| `gpu_filter` | `RecurrentModel.filter`   | a GPU             | `training/trainer.py`     |
| `inference`  | `RecurrentInference`      | the RSSM          | `models/loading.py`       |
| `planning`   | `score_densely`           | a CPU             | `planning/planner.py`     |
| `distances`  | `plain_distances`         | a CPU             | `objectives/objective.py` |

`graphs` replays an update or a planning call as a CUDA graph. `cpu`, `batches`, `metric_decoding`
and `kernels` are the parts of the CPU's paths.
"""
