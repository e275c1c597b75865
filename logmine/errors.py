"""The failures that logmine reports in one line, without a traceback."""


class LogmineError(Exception):
    """Base of every failure that is the input's or the environment's, not logmine's."""


class InputError(LogmineError):
    """An input could not be read to its end."""


class OutputError(LogmineError):
    """Events or state could not be stored or delivered."""


class SettingError(LogmineError, ValueError):
    """An option has a value that cannot work."""


def cause_of(error: BaseException) -> str:
    """Return the system's words for a failure, without errno and file name."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
