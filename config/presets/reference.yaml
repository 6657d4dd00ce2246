# Our own comparison: `laptop` for ten times as long, with five seeds and the paper's coefficients.
preset: laptop
results: results/reference-run # results/reference holds the copy that is published
conditions: [base, rnc, tr, md, bds, qp, qp-stress, tr-shuffled]
coefficients: published
seeds: [10, 11, 12, 13, 14]
include: [severity, probe, control_tests]
exclude: [sensitivity, memory_sensitivity, coverage] # they would add a quarter to its hours
training:
  updates: 20000
  snapshots: [250, 500, 1000, 2000, 5000, 10000]
compute: { stack: 5, checkpoint_seconds: 60 }
