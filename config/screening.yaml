# The paper's application: label 1,000 isomers of C7H10O2, and find the most stable among the other 5,095.
name: screening
molecules: {dataset: c7h10o2}  # without a network, add `source: <the archive>`
levels:
  pm7: {compute: pm7}
  gfn2: {compute: gfn2}
targets: [g4mp2_h]
baselines: [[pm7, gfn2]]
models: [local]
screen: {train: 1000}
