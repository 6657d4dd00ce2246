preset: paper
domains: [gridworld]
conditions: [base, md, qp]
coefficients: published
seeds: [10, 11, 12]
shards: 1
evaluation: { curves: id }
compute: { stack: 3, checkpoint_seconds: 120 }
training: { updates: 17500, snapshots: 5 }
