# Our own comparison: `laptop`, with five seeds and a sweep on all six of the paper's tasks.
preset: laptop
results: results/reference-run # results/reference holds the copy that is published
seeds: [10, 11, 12, 13, 14]
include: [severity, probe, dose_response, control_tests]
compute: { stack: 5 }
selection:
  candidates: [0.1, 1, 10]
  domains: [gridworld, keybox, cartpole, visual-gridworld, miniworld, minigrid]
