# The paper's Table I, PM7 row, on a sample. PM7 is shown at its own geometry and at the B3LYP geometry.
name: table1
molecules: {dataset: c7h10o2, sample: 300}  # without a network, add `source: <the archive>`
levels:
  pm7_relaxed: {compute: pm7, geometry: pm7}
  pm7: {compute: pm7}
targets: [g4mp2_u0, g4mp2_h]
baselines: [pm7_relaxed, pm7]
sizes: []
