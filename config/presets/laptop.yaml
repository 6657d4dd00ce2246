# A real but smaller study: full-size data and profiles, small models and a small planner.
conditions: [base, rnc, tr, md, bds, qp, qp-stress] # the paper's six, and ours
definitions: { rnc: { coefficient: selected } } # swept, like the others
seeds: [10, 11, 12]
tuning_seeds: [0, 1]
model: { deterministic: 64, stochastic: 16, hidden: 64 }
training:
  updates: 2000
  auxiliary_batch: 64
  return_samples: 32
  learning_rate: 0.003
  discount: 0.95
  snapshots: 4
planner: { population: 64, iterations: 3, elites: 8 }
evaluation: { curves: id }
compute: { stack: 3, checkpoint_seconds: 15 }
selection: { domains: [gridworld, keybox], by: area, grow: 3 }
shards: 1
coverage: { longer: 4 }
