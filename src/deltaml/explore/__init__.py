"""Maps of chemical space, clusters, classes, suspect labels, redundant levels and a search for the best candidate."""
