"""The sizes of the fits that `explore` makes, which its jobs are planned for."""

JUDGED_TOGETHER = 4000
"""Labels that are judged by each other."""

MOST_TRAINED = 2000
"""Labels on which a model is tuned, or on which it guides a search."""

MOST_CLASSES = 100
