# The paper's Table II: shifts between atomization energies from HF to CCSD(T).
# On a cluster, a larger `sample` with some `sizes` gives the paper's post-HF learning curves.
name: table2
molecules: {dataset: c7h10o2, sample: 5}  # without a network, add `source: <the archive>`
levels:
  hf: {compute: hf, basis: 6-31G(d), cartesian: true, atomize: true}
  mp2: {compute: mp2, basis: 6-31G(d), cartesian: true, frozen_core: true, atomize: true}
  ccsd: {compute: ccsd, basis: 6-31G(d), cartesian: true, frozen_core: true, atomize: true}
  ccsd_t: {compute: ccsd(t), basis: 6-31G(d), cartesian: true, frozen_core: true, atomize: true}
targets: [mp2, ccsd, ccsd_t]
baselines: [hf, mp2, ccsd]
models: [paper]
sizes: []
