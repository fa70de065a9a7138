"""TensorFlow's exception classes and their status codes."""

from __future__ import annotations

from typing import Any

(
    OK,
    CANCELLED,
    UNKNOWN,
    INVALID_ARGUMENT,
    DEADLINE_EXCEEDED,
    NOT_FOUND,
    ALREADY_EXISTS,
    PERMISSION_DENIED,
    RESOURCE_EXHAUSTED,
    FAILED_PRECONDITION,
    ABORTED,
    OUT_OF_RANGE,
    UNIMPLEMENTED,
    INTERNAL,
    UNAVAILABLE,
    DATA_LOSS,
    UNAUTHENTICATED,
) = range(17)


class OpError(Exception):
    """A failure while running an op or touching a file."""

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int) -> None:
        super().__init__(message)
        self._node_def = node_def
        self._op = op
        self._message = message
        self._error_code = error_code

    @property
    def message(self) -> str:
        return self._message

    @property
    def op(self) -> Any:
        return self._op

    @property
    def node_def(self) -> Any:
        if self._node_def is None and self._op is not None:
            return self._op.node_def
        return self._node_def

    @property
    def error_code(self) -> int:
        return self._error_code

    def __str__(self) -> str:
        return str(self._message)

    def __reduce__(self) -> tuple[Any, ...]:
        # The op stays behind: it would take its whole graph across a process boundary.
        code = (self._error_code,) if type(self) is OpError else ()
        return type(self), (None, None, self._message, *code)


class _CodedError(OpError):
    _code: int

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int | None = None) -> None:
        super().__init__(node_def, op, message, self._code if error_code is None else error_code)


class CancelledError(_CodedError):
    """The step was stopped, usually because its session or queue was closed."""

    _code = CANCELLED


class UnknownError(_CodedError):
    """A failure that fits no other class."""

    _code = UNKNOWN


class InvalidArgumentError(_CodedError):
    """An op was given a value or shape that it cannot take."""

    _code = INVALID_ARGUMENT


class DeadlineExceededError(_CodedError):
    """A timeout passed before the step ended."""

    _code = DEADLINE_EXCEEDED


class NotFoundError(_CodedError):
    """A file, key or resource is absent."""

    _code = NOT_FOUND


class AlreadyExistsError(_CodedError):
    """Something that was to be created is there already."""

    _code = ALREADY_EXISTS


class PermissionDeniedError(_CodedError):
    """The operating system refused access."""

    _code = PERMISSION_DENIED


class ResourceExhaustedError(_CodedError):
    """Memory or disk space ran out."""

    _code = RESOURCE_EXHAUSTED


class FailedPreconditionError(_CodedError):
    """State is not ready for the op, as when a variable has no value yet."""

    _code = FAILED_PRECONDITION


class AbortedError(_CodedError):
    """The step was given up because of something that happened beside it."""

    _code = ABORTED


class OutOfRangeError(_CodedError):
    """The input has ended."""

    _code = OUT_OF_RANGE


class UnimplementedError(_CodedError):
    """The op, or this use of it, has no kernel."""

    _code = UNIMPLEMENTED


class InternalError(_CodedError):
    """An invariant of the runtime broke."""

    _code = INTERNAL


class UnavailableError(_CodedError):
    """A process or service cannot be reached."""

    _code = UNAVAILABLE


class DataLossError(_CodedError):
    """Stored data is truncated or damaged."""

    _code = DATA_LOSS


class UnauthenticatedError(_CodedError):
    """Credentials are missing."""

    _code = UNAUTHENTICATED


class InaccessibleTensorError(ValueError):
    """A fetch is inside a branch or a loop."""


class OperatorNotAllowedInGraphError(TypeError):
    """Python asked a symbolic tensor for something that only a value has."""


_BY_CODE = {kind._code: kind for kind in _CodedError.__subclasses__()}


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    return _BY_CODE[error_code]


def error_code_from_exception_type(cls: type) -> int:
    return getattr(cls, "_code", UNKNOWN)


def invalid(message: str) -> InvalidArgumentError:
    """Make the commonest error of a kernel. The evaluator adds the op and the user's line."""
    return InvalidArgumentError(None, None, message)
