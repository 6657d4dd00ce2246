definitions:
  lstm: { like: base, backbone: lstm.py:Lstm }
  lstm-stress: { like: qp-stress, backbone: lstm.py:Lstm }
domains: [gridworld]
conditions: [base, lstm, lstm-stress]
coefficients: published
