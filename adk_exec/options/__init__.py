"""The options of a run."""

from .declared import SPECS, Allow, Options, Spec, check_option
from .functional import Option, as_keywords

__all__ = ["SPECS", "Allow", "Option", "Options", "Spec", "as_keywords", "check_option"]
