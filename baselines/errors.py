"""The root exception for problems that the user can put right."""


class UserError(Exception):
    """Bad input or settings. The message is one line and names the remedy."""
