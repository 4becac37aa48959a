"""The options of a run."""

from .declared import SPECS, Allow, Options, check_option, names_with
from .functional import Option
from .functional import as_keywords as as_keywords
from .spec import Group, Spec, Trait

__all__ = [
    "SPECS",
    "Allow",
    "Group",
    "Option",
    "Options",
    "Spec",
    "Trait",
    "check_option",
    "names_with",
]
