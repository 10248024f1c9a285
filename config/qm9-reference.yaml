# The default study on the B3LYP geometries of QM9, as the literature reports it.
name: qm9-reference
molecules: {dataset: qm9, sample: 1350}
geometry: as_given
levels:
  pm7: {compute: pm7}
  gfn2: {compute: gfn2}
targets: [b3lyp_h]
baselines: [none, pm7, [pm7, gfn2]]
models: [paper, local]
sizes: [100, 250, 500, 1000]
validation: {outer: 5, inner: 5, seed: 0}
