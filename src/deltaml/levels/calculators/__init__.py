"""The programs that compute levels. A new one is a subclass of `Calculator`."""

from deltaml.levels.calculators.base import Calculator, Cost, Failure, Task

__all__ = ["Calculator", "Cost", "Failure", "Task"]
