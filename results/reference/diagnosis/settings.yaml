# Checks on the laptop run. They chose no setting of it, and enter none of its verdicts.
results: results/diagnosis
coefficients: published
domains: [gridworld, keybox, miniworld, minigrid]
conditions: [qp, qp-unclipped, rnc-weak]
definitions:
  rnc-weak: { like: rnc, coefficient: 0.1 }
controls:
  conditions: [qp, qp-spurious-equal-energy, qp-probe-removed, qp-shuffled]
