# GFN2 energies of methyl rotamers, from PM7. GFN2 stands in for an expensive level. Run write_inputs.py first.
molecules: {path: conformers.xyz}
levels:
  pm7: {compute: pm7}
  gfn2: {compute: gfn2, kind: relative}
targets: [gfn2]
baselines: [pm7]
sizes: [30, 90]
validation: {group: parent}
goal: {error: 0.1, of: relative}
