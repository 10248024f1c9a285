# The default study: B3LYP atomization enthalpies of QM9 molecules, from structures relaxed with PM7.
name: default
molecules: {dataset: qm9, sample: 1350}
geometry: pm7
levels:
  pm7: {compute: pm7}
  gfn2: {compute: gfn2}
targets: [b3lyp_h]
baselines: [none, pm7, [pm7, gfn2]]
models: [paper, local]
sizes: [100, 250, 500, 1000]
validation: {outer: 5, inner: 5, seed: 0}
