# B3LYP from real-space LDA, beside PM7, on QM9's smallest molecules. See docs/realspace.md.
name: realspace
molecules: {dataset: qm9, first: 60}
levels:
  pm7: {compute: pm7}
  lda: {compute: realspace, spacing: 0.1}  # fine enough without fluorine, which these molecules lack
targets: [b3lyp_e]
baselines: [pm7, lda]
models: [paper, local]
sizes: [10, 20, 45]
