# Results are written under temporary names and renamed, so runs need no lock and a killed run needs no clean-up.
nolock: true
rerun-incomplete: true
scheduler: greedy
# All but `source-cache`, which would be written to the home folder.
shared-fs-usage: [input-output, persistence, software-deployment, software-deployment-cache, sources, storage-local-copies]
