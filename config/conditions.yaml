# A condition is an auxiliary objective and its coefficient. Those of TR, MD, BD-S and QP are the
# published ones. Add or change conditions under the key `definitions` of your own config.
base: { objective: null, coefficient: 0 }
rnc: { objective: rnc, coefficient: 1 }
tr: { objective: tr, coefficient: 0.5 }
md: { objective: md, coefficient: 1 }
bds: { objective: bds, coefficient: 0.5 }
qp: { objective: qp, coefficient: 1 }
