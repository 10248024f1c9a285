# The paper's main study: G4MP2 from PM7 on the 6,095 isomers of C7H10O2, at their B3LYP geometries.
name: isomers
molecules: {dataset: c7h10o2}  # without a network, add `source: <the archive>`
levels:
  pm7: {compute: pm7}
  gfn2: {compute: gfn2}
targets: [g4mp2_h]
baselines: [none, pm7, [pm7, gfn2]]
models: [paper, local]
sizes: [100, 250, 500, 1000]
