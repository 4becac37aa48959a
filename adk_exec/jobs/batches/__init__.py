"""One task over many inputs, resumable and spread over the workers."""

from .api import aretry, arun, retry, run
from .management import acancel, alist_all, aremove, astatus, cancel, list_all, remove, status
from .records import Batch, Item

__all__ = [
    "Batch",
    "Item",
    "acancel",
    "alist_all",
    "aremove",
    "aretry",
    "arun",
    "astatus",
    "cancel",
    "list_all",
    "remove",
    "retry",
    "run",
    "status",
]
