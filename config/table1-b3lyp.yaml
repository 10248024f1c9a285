# The paper's Table I, B3LYP row: on the isomers that QM9 has at the same geometry.
name: table1-b3lyp
molecules: {dataset: c7h10o2}  # without a network, add `source: <the archive>`
targets: [g4mp2_u0, g4mp2_h]
baselines: [b3lyp_e]
sizes: []
