# Quillfern Pumps is an invented company, and so is every number here.
company: Quillfern Pumps # not scored, and neither is `notes`
spot: $80.00
target: $91.80
weighted_value: $91.80 # the probability-weighted price
expected_return: 14.8% # from the spot to the target
recommendation: buy # or hold, sell or a synonym
return_band: [-32.5%, 57.5%]
direction: # it may have `flat`, for returns no larger than a top-level `flat_within`
  up: 70%
  down: 30%
scenarios:
  - name: bear # an unusual name needs a `severity`, where higher is worse
    probability: 30%
    band: [20%, 40%] # what the reasoning supports; give it for all scenarios or none
    price: $54.00
    # price = (metric x multiple - net_debt) / shares, of which the last two are optional.
    # A bridge at the top level is the target's.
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
