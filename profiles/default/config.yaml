# Results are written under temporary names and renamed, so runs need no lock and a killed run needs no clean-up.
nolock: true
rerun-incomplete: true
scheduler: greedy
