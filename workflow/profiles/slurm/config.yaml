# Submits jobs to Slurm. Add your site's settings as flags: --default-resources slurm_account=A slurm_partition=P
__use_yte__: true
__definitions__:
  - import os

executor: slurm
jobs: 100
local-cores: 2
retries: 2  # each attempt asks for more memory and time
keep-going: true
latency-wait: 60  # shared file systems show new files late
slurm-init-seconds-before-status-checks: 10
# On a cluster without accounting, sacct knows no job, and the run would wait for ever.
slurm-status-command: ?"squeue" if os.system("sacct --noheader --jobs 1 >/dev/null 2>&1") else "sacct"
