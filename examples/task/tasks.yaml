tasks:
  tiger: { source: tiger.pomdp, horizon: 20 }
  maze: { source: maze.py:Maze, horizon: 20 }
  probed-maze:
    source: maze.py:ProbedMaze
    horizon: 20
    arguments: { length: 3 }
    splits: { shift: { length: 6 } }
    policy: maze.py:walk
  drift: { source: drift.py:Drift, horizon: 12 }
domains: [tiger, probed-maze, drift]
conditions: [base, qp]
coefficients: published

# Small, because each step of drift is plain Python.
histories: { train: 500, heldout: 100 }
beliefs: { particles: 64 }
responses: { rollouts: 64 }
