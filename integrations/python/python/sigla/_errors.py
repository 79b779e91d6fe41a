"""The exceptions. They have the names of PEP 249, and sigla's messages."""


class Error(Exception):
    """The base of all of sigla's exceptions."""


class ProgrammingError(Error):
    """The text is not SQL, a name is unknown, or types or parameters do not fit."""


class NotSupportedError(Error):
    """Valid SQL that sigla does not run."""


class DataError(Error):
    """A value overflowed or could not be converted, or a frame's stream failed."""


class IntegrityError(Error):
    """A row has a duplicate key, or NULL where its table allows none."""


class OperationalError(Error):
    """A file could not be read or written, or the system refused something."""


class OutOfMemoryError(OperationalError):
    """A query or a table did not fit its memory limit."""


class CancelledError(OperationalError):
    """The statement was interrupted, or ran past the connection's timeout."""


class InterfaceError(Error):
    """The connection or the result is closed, used up, or belongs to a parent process."""


class InternalError(Error):
    """A fault in sigla or in the library that made a frame. The connection can still be used."""


# Tracebacks and pickles then give the public name.
for _class in (Error, *Error.__subclasses__(), *OperationalError.__subclasses__()):
    _class.__module__ = "sigla"
