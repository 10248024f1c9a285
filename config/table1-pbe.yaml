# The paper's Table I, PBE row, on a sample: single points at the B3LYP geometries, of a minute or two each.
name: table1-pbe
molecules: {dataset: c7h10o2, sample: 6}  # without a network, add `source: <the archive>`
levels:
  pbe: {compute: pbe, basis: "6-31G(2df,p)-Gaussian", density_fit: true}
targets: [g4mp2_u0, g4mp2_h]
baselines: [pbe]
sizes: []
