"""The one exception that users see as a message."""


class Refusal(ValueError):
    """Input that cannot be used. The text names the place, the cause and, where there is one, the remedy."""
