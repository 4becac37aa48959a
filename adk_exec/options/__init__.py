"""The options of a run."""

from .declared import SPECS, Allow, Options, check_option, names_with
from .functional import Option, as_keywords
from .spec import Spec, Trait

__all__ = [
    "SPECS",
    "Allow",
    "Option",
    "Options",
    "Spec",
    "Trait",
    "as_keywords",
    "check_option",
    "names_with",
]
