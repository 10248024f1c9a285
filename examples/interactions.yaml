# CCSD(T) interaction energies of dimers, from GFN2 and PM7. Run write_inputs.py first.
molecules: {path: dimers.xyz}
levels:
  gfn2: {compute: gfn2}
  pm7: {compute: pm7}
  ccsdt: {column: ccsdt, unit: eV, kind: interaction}
targets: [ccsdt]
baselines: [[gfn2, pm7]]
sizes: [20, 80]
validation: {group: parent}
