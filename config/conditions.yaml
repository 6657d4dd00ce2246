# A condition is a backbone, an objective, a coefficient, a transform of the targets and a sampler.
# Add or change conditions under the key `definitions` of your own config: see docs/methods.md.

base: { objective: null, coefficient: 0 }
rnc: { objective: rnc, coefficient: 1 }
tr: { objective: tr, coefficient: selected }
md: { objective: md, coefficient: selected }
bds: { objective: bds, coefficient: selected }
qp: { objective: qp, coefficient: selected }

# Ours: QP without a scale. It minimises the batch's own IQD squared; the second also anchors the latent.
qp-stress: { objective: qp-stress, coefficient: selected }
qp-anchored: { objective: qp-anchored, coefficient: selected }

# The controls. `like` takes from another condition all that is not stated, its coefficient too.
bds-categorical: { like: bds, targets: categorical }
ph: { like: bds, objective: ph, targets: realised, coefficient: 1 }
tr-mean-only: { like: tr, objective: tr-mean }
qp-family-balanced: { like: qp, targets: family-balanced }
qp-uniform-pairs: { like: qp, sampler: uniform }
qp-spurious: { like: qp, targets: spurious }
qp-spurious-equal-energy: { like: qp, targets: spurious-equal-energy }
qp-corrupted: { like: qp, targets: corrupted }
qp-probe-removed: { like: qp, targets: probe-removed }
qp-shuffled: { like: qp, objective: qp-shuffled }
qp-unclipped: { like: qp, objective: qp-unclipped }

# Ours: TR's null, which is given other histories' responses.
tr-shuffled: { like: tr, objective: tr-shuffled }

# Ours: the controls again, the tests that see rewards, and a convolutional encoder.
stress-uniform-pairs: { like: qp-stress, sampler: uniform }
stress-spurious-equal-energy: { like: qp-stress, targets: spurious-equal-energy }
stress-corrupted: { like: qp-stress, targets: corrupted }
stress-probe-removed: { like: qp-stress, targets: probe-removed }
stress-shuffled: { like: qp-stress, objective: stress-shuffled }
stress-control: { like: qp-stress, targets: control }
tr-control: { like: tr, targets: control }
base-conv: { like: base, backbone: rssm-conv }
stress-conv: { like: qp-stress, backbone: rssm-conv }

# The second architecture.
tdmpc-value: { like: base, backbone: tdmpc }
tdmpc-rnc: { like: rnc, backbone: tdmpc }
tdmpc-qp: { like: qp, backbone: tdmpc }

# Beyond the paper. These are methods, so each has a sweep of its own.
qp-sqrt: { objective: qp, targets: square-root, coefficient: selected }
qp-l1: { objective: qp-l1, coefficient: selected }
rnc-warm: { objective: rnc-warm, coefficient: selected }
bisimulation: { objective: bisimulation, coefficient: selected }
