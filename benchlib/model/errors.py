"""What benchlib raises and warns with."""


class BenchlibError(ValueError):
    """Input that benchlib cannot use. The message is one line, and names the cause."""


class FormatError(BenchlibError):
    """A file that is damaged, ambiguous, too large or of no format that benchlib reads."""


class BenchlibWarning(RuntimeWarning):
    """Something will be missing from the figures. The program goes on."""
