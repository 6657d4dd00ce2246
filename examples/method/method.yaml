definitions:
  ranking: { objective: ranking.py:Ranking, coefficient: 1 }
domains: [gridworld]
conditions: [base, qp, ranking]
coefficients: published
