# Checks on the laptop run. They chose no setting of it, and enter none of its verdicts.
results: results/diagnosis
coefficients: published
domains: [gridworld, miniworld]
conditions: [qp, qp-fitted, rnc-weak]
definitions:
  qp-fitted: { objective: results/reference/diagnosis/fitted.py:loss, coefficient: 1 }
  rnc-weak: { like: rnc, coefficient: 0.1 }
