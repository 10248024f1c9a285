# Ethanol's PBE surface from GFN2, with frames that are sampled, selected and labelled in rounds: see docs/surfaces.md.
name: ethanol
molecules: {path: frames.xyz}
unit: eV
levels:
  gfn2: {compute: gfn2}
  pbe: {column: energy, forces: forces, unit: eV, kind: total}
targets: [pbe]
baselines: [gfn2]
models: [surface]
