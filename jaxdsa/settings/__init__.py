"""How a setting is declared and checked.

A task or method is a frozen pytree whose fields are its settings. Floats are leaves, so `vmap` batches
them; everything else is static and fixes the compiled program. A field made with `part` holds a replaceable
object, such as a mixer, whose own settings count as its owner's.
"""

from jaxdsa.settings.declare import (
    NOT_A_SETTING,
    Declaration,
    Settings,
    as_arrays,
    declarations,
    declared_by_user,
    fields_of,
    has_users_code,
    part,
    read,
    redeclare,
    setting,
    values,
)
from jaxdsa.settings.files import DataFile, file_type
from jaxdsa.settings.options import Options
from jaxdsa.settings.validate import build, default_instance, find_class, import_object, parse, with_parts

__all__ = [
    "NOT_A_SETTING",
    "DataFile",
    "Declaration",
    "Options",
    "Settings",
    "as_arrays",
    "build",
    "declarations",
    "declared_by_user",
    "default_instance",
    "fields_of",
    "file_type",
    "find_class",
    "has_users_code",
    "import_object",
    "parse",
    "part",
    "read",
    "redeclare",
    "setting",
    "values",
    "with_parts",
]
