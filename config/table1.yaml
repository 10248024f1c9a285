# The paper's Table I, PBE and PM7 rows, on a sample. PM7 is shown at the B3LYP geometry and at its own.
name: table1
molecules: {dataset: c7h10o2, sample: 20}  # without a network, add `source: <the archive>`
levels:
  pbe: {compute: pbe, basis: "6-31G(2df,p)"}
  pm7: {compute: pm7}
  pm7_relaxed: {compute: pm7, geometry: pm7}
targets: [g4mp2_u0, g4mp2_h]
baselines: [pm7, pm7_relaxed, pbe]
sizes: []
