"""All that knows Snakemake or Slurm: the plan, its resources, the launch, the terminal and publishing."""
