"""The errors that a user can put right, and so need advice and no traceback."""

from psycopg2.errors import InsufficientPrivilege
from sqlalchemy.exc import DBAPIError

from ..files import FileError
from ..launcher.programs import LaunchError
from ..services.forms import BadInput
from ..services.operating.operators import Overtaken
from ..settings import ConfigurationError
from ..store.database import DatabaseUnavailable, cause_of
from ..store.payments import Unreadable
from .output import plain


def explain(error: Exception) -> str | None:
    match error:
        case DatabaseUnavailable() if "`payments-worker migrate`" not in str(error):
            return f"{error}\nCheck DATABASE_URL and that the server is running, then try again."
        case (
            ConfigurationError()
            | DatabaseUnavailable()
            | BadInput()
            | Overtaken()
            | FileError()
            | LaunchError()
        ):
            return str(error)
        case Unreadable():
            return plain(error)
        case DBAPIError(orig=InsufficientPrivilege()):
            return (
                f"PostgreSQL refused: {cause_of(error)}\n"
                "Grant that to the role in DATABASE_URL, or use the role that owns the database."
            )
        case PermissionError(filename=str(path)):
            return f"no permission to use {path}; change its permissions, or run as a user who may"
    return None
