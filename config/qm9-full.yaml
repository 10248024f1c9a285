# All of QM9, up to 100,000 labels, with one hold-out set. See docs/scale.md for what it takes.
name: qm9-full
molecules: {dataset: qm9}
levels:
  pm7: {compute: pm7}
  gfn2: {compute: gfn2}
targets: [b3lyp_u0]
baselines: [[pm7, gfn2]]
models: [paper, local]
sizes: [1000, 10000, 100000]
validation: {holdout: 5000, seed: 0}
