# Every setting, at the paper's size. A preset in presets/ is laid over this file, and your own
# --configfile or --config over that. docs/methods.md gives reasons for the values marked (ours).

preset: laptop # smoke, laptop, reference or paper
results: null # the output folder; null means results/<preset>, unless the preset names one

domains: [gridworld, keybox, cartpole, visual-gridworld, miniworld, minigrid]
tasks: {} # your own, which `domains` can then name: see docs/your-study.md
conditions: [base, rnc, tr, md, bds, qp] # defined in conditions.yaml
coefficients: selected # by the sweep; or published, as the quickstart's always are
extras: false # true adds the targets that go beyond the paper to `all`
include: [] # or only some of them: `severity` adds table_severity and figure_severity
exclude: [] # likewise, what `all` leaves out: `coverage` drops table_coverage and figure_coverage
seeds: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19] # of the models that are reported
tuning_seeds: [0, 1, 2, 3, 4] # of the models that settings are chosen on
data_seed: 0 # of the replay, histories, rollouts and pairs, which all models share

replay:
  fraction: 1 # of each domain's published numbers of episodes
  random_share: 0.3 # of episodes played at random; the rest head for a random target (ours)
  epsilon: 0.3 # the chance of a random action in those other episodes (ours)

histories:
  train: 10000
  heldout: 2000 # (ours)

beliefs:
  particles: 1000 # in the visual domains and MiniGrid; the other filters are exact

vae: # gives the particle filter its likelihood in the visual domains
  frames: 100000
  epochs: 10

responses:
  rollouts: 100 # per history and test; docs/collect.md has it for a task that is not finite
  pseudocount: 0.1 # added to each outcome's count (ours)
  exact: false # true computes responses exactly, with no rollouts (not in CartPole)

shards: 4 # jobs that share each response build. A change gives the same result, and reruns nothing

pairs:
  groups: 20 # k-means groups that an auxiliary batch draws equally from
  heldout: 2000 # pairs that IQD is measured on

model:
  deterministic: 200
  stochastic: 56
  hidden: 200 # the width of the encoder, prior, posterior and heads (ours)

training:
  updates: 200000
  batch: 50 # whole episodes, so that no state crosses an episode's end (ours)
  auxiliary_batch: 256 # histories
  return_samples: 1000 # that TR predicts per test in CartPole
  learning_rate: 0.0003
  kl_weight: 0.3 # against 5 on each prediction term (ours)
  discount: 0.99
  snapshots: 10 # evenly spaced models for the learning curve, the last included; or a list of updates
  precision: fp32 # or tf32: faster, coarser matrix products on a GPU

planner:
  horizon: 10
  population: 200
  iterations: 10
  elites: 20

evaluation:
  episodes: 100 # per seed and split
  curves: all # or id: the splits played at every snapshot; the final model always plays all
  replicates: 10000 # of the bootstrap

compute: # changing these reruns nothing that is finished
  device: auto # cpu, cuda, or auto for a GPU where there is one
  stack: 10 # seeds trained together in one job
  threads: 1 # of each job that trains, evaluates or plays the tests
  checkpoint_seconds: 300

cluster: # for workflow/profiles/slurm; changing these reruns nothing. null is SLURM's default
  account: null
  partition: null
  gpu_partition: null # null means `partition`
  max_minutes: 2880 # the longest that those partitions allow; a retry goes on from the checkpoint

quickstart:
  domain: gridworld
  seeds: 3 # it trains the first of `seeds`, up to this many

sensitivity:
  domain: gridworld
  kl_weights: [0.1, 0.3, 1]

selection: # of each coefficient that conditions.yaml gives as `selected`
  candidates: [0.1, 0.5, 1, 2, 5]
  domains: [gridworld, keybox, cartpole, visual-gridworld, miniworld, minigrid]
  by: final # the last model's validation success; or area, the mean over its snapshots (ours)
  grow: 0 # so many times, a best candidate at an edge adds one ten times further out (ours)
  published: { tr: 0.5, md: 1, bds: 0.5, qp: 1 } # used without a sweep
  defaults: { qp-stress: 5, qp-anchored: 5 } # likewise, and ours; any other method takes 1

controls:
  domains: [gridworld]
  conditions:
    - bds
    - bds-categorical
    - ph
    - tr
    - tr-mean-only
    - qp
    - qp-family-balanced
    - qp-uniform-pairs
    - qp-spurious
    - qp-corrupted
    - qp-spurious-equal-energy
    - qp-probe-removed
    - qp-shuffled
    - qp-unclipped

architecture:
  domains: [minigrid]
  conditions: [tdmpc-value, tdmpc-rnc, tdmpc-qp, qp]

coverage: # (ours)
  domains: [border-3, border-6, border-12]
  conditions: [base, bds, qp]
  longer: 1 # the border and ring domains train for so many times training.updates

alternatives: # (ours)
  domains: [gridworld]
  conditions: [base, qp, qp-sqrt, qp-l1, bisimulation, qp-anchored, rnc-warm]

aligned_controls: # (ours) the controls again, on the objective that aligns further
  domains: [ring]
  conditions:
    - qp-stress
    - stress-uniform-pairs
    - stress-spurious-equal-energy
    - stress-corrupted
    - stress-probe-removed
    - stress-shuffled

better_tests: # (ours)
  domains: [ring]
  conditions: [tr, tr-control, qp-stress, stress-control]

encoders: # (ours)
  domains: [visual-gridworld, miniworld]
  conditions: [base, base-conv, qp-stress, stress-conv]

dose_response: # (ours) each condition at each coefficient, beside `base`
  domains: [ring]
  conditions: [qp-stress, tr, stress-shuffled]
  coefficients: [0.2, 1, 5, 25, 125]

memory:
  conditions: [base, qp]
  depth: 20
  episodes: 1000 # half fit the linear probe, and half are measured (ours)

calibration:
  pairs: 50000
  visits: 500 # episodes of the TR planner

oracle: # CartPole's; the finite tasks are solved exactly
  states: 500
  masses: 100
  returns: 30 # per state, action and iteration
  iterations: 30 # at most (ours)

reliability:
  restarts: 20 # of SMACOF

xq:
  samples: 1000 # histories behind each prediction that table_xq scores (ours)

agents: # (ours) RecurrentPPO with auxiliary losses: see docs/agents.md
  tasks: [repeat-previous, count-recall, autoencode, corridor, minigrid-memory, minesweeper]
  methods: [plain, response, shuffled, reward, next-observation, stress]
  stress_tasks: [corridor, minigrid-memory] # the only ones that `stress` runs on
  steps: # of the simulator, with forks and replays
    repeat-previous: 3000000
    count-recall: 600000
    autoencode: 1000000
    corridor: 300000
    minigrid-memory: 300000
    minesweeper: 500000
  seeds: [10, 11, 12, 13, 14]
  rival_seeds: # methods other than plain and response take the first of `seeds`, up to this many
    repeat-previous: 1
    count-recall: 3
    autoencode: 1
    corridor: 3
    minigrid-memory: 1
    minesweeper: 1
  tuning_seeds: [0]
  tuning_share: 0.5 # of `steps`, in a tuning run
  candidates: [[0.003, 0.01], [0.003, 0.1]] # a learning rate and an entropy bonus
