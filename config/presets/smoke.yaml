# Tiny, for tests: it shows that every rule runs, and nothing about the methods.
conditions: [base, rnc, tr, md, bds, qp, qp-stress]
seeds: [10]
tuning_seeds: [0]
replay: { fraction: 0.01 }
histories: { train: 300, heldout: 60 }
beliefs: { particles: 500 }
vae: { frames: 2000, epochs: 5 }
responses: { rollouts: 10 }
pairs: { groups: 4, heldout: 100 }
model: { deterministic: 12, stochastic: 4, hidden: 12 }
training:
  updates: 30
  batch: 8
  auxiliary_batch: 8
  return_samples: 8
  learning_rate: 0.001
  snapshots: 2
planner: { horizon: 2, population: 8, iterations: 1, elites: 2 }
evaluation: { episodes: 8, curves: id, replicates: 200 }
compute: { stack: 2 }
sensitivity: { kl_weights: [0.1, 1] }
extras: true
selection: { candidates: [0.5, 1], domains: [gridworld] }
coverage: { domains: [border-3, border-12] }
aligned_controls: { domains: [gridworld] }
better_tests: { domains: [gridworld] }
encoders: { domains: [visual-gridworld] }
dose_response: { domains: [gridworld], coefficients: [0.2, 25] }
memory: { episodes: 40 }
calibration: { pairs: 1000, visits: 8 }
oracle: { states: 30, masses: 5, returns: 5, iterations: 2 }
reliability: { restarts: 2 }
shards: 1
xq: { samples: 32 }
agents:
  tasks: [corridor]
  methods: [plain, response]
  steps: { corridor: 8000 }
  seeds: [10]
  tuning_share: 0.5
  candidates: [[0.003, 0.01]]
