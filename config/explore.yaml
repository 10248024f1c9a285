# What is in a sample of QM9: maps, families, suspect labels, redundant levels, and the most strongly bound molecule.
name: explore
molecules: {dataset: qm9, sample: 1350}
levels:
  pm7: {compute: pm7}
  gfn2: {compute: gfn2}
targets: [b3lyp_h]
baselines: [[pm7, gfn2]]
models: [local]
sizes: [1000]
explore:
  maps: [pca, eigenmaps, lle, lpp, onpp]
  levels: [b3lyp_e, b3lyp_u0, b3lyp_h, pm7, gfn2]
  search: {evaluations: 50}
