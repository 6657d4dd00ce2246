# Quillfern Pumps is an invented company, and so is every number here.
company: Quillfern Pumps
spot: $80.00
target: $91.80
weighted_value: $91.80
expected_return: 14.8%
recommendation: buy
return_band: [-32.5%, 57.5%]
direction:
  up: 70%
  down: 30%
scenarios:
  - name: bear
    probability: 30%
    band: [20%, 40%]
    price: $54.00
    bridge: {metric: $4.50, multiple: 12x}
  - name: base
    probability: 40%
    band: [30%, 50%]
    price: $94.50
    bridge: {metric: $6.30, multiple: 15x}
  - name: bull
    probability: 30%
    band: [20%, 40%]
    price: $126.00
    bridge: {metric: $7.00, multiple: 18x}
