"""The exceptions that castfuse raises. Each is an `Error`, and a built-in kind where one fits."""


class Error(RuntimeError):
    """The base of every exception that castfuse raises."""


class ArgumentError(Error, ValueError):
    """An argument or a feed is missing, unknown, out of range or inconsistent."""


class ShapeError(ArgumentError):
    """Shapes or axes do not fit together."""


class DTypeError(ArgumentError, TypeError):
    """A value has the wrong dtype, or an op means nothing on its dtype."""


class DeviceError(ArgumentError):
    """Operands are on different devices."""


class BadValueError(ArgumentError):
    """A value does not fit a checked cast, divides by zero or is a bad index."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed, or would pass the device's memory limit."""


class LimitError(Error):
    """A stated limit (rank, size, nesting) was passed."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class FormatError(Error, ValueError):
    """A model is damaged, or is not a model."""


class UnsupportedError(Error, NotImplementedError):
    """A model or an option asks for something that castfuse does not implement."""


class PlaceholderError(Error):
    """A value was asked of a tensor while its function was being recorded."""


class CancelledError(Error):
    """`RunOptions.terminate` ended the run."""


# By the value of cf_status.
_CLASSES: dict[int, type[Error]] = {
    1: ArgumentError,
    2: ShapeError,
    3: DTypeError,
    4: DeviceError,
    5: BadValueError,
    6: OutOfMemoryError,
    7: LimitError,
    8: FileError,
    9: FormatError,
    10: UnsupportedError,
    11: PlaceholderError,
    12: CancelledError,
}


def _class_of(status: int) -> type[Error]:
    return _CLASSES.get(status, Error)
