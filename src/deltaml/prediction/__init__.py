"""From a study to a tool: a model trained on all labels, its file, and predictions for new molecules."""
