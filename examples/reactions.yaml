# B3LYP isomerisation energies, from GFN2 and PM7. Run write_inputs.py first.
molecules: {path: species.xyz}
reactions: {table: reactions.csv}
levels:
  gfn2: {compute: gfn2}
  pm7: {compute: pm7}
  b3lyp: {table: reactions.csv, column: energy, unit: kcal/mol, kind: reaction}
targets: [b3lyp]
baselines: [[gfn2, pm7]]
sizes: [15, 50]
