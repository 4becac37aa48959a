"""A job's files, on their way between machines that share only a PostgreSQL database.

An owner is the batch, cron job or node whose files they are, such as `batch/<id>`.
"""

from .collecting import collect as collect
from .collecting import collect_before_removal as collect_before_removal
from .collecting import collect_or_warn as collect_or_warn
from .collecting import forget as forget
from .running import JobFiles as JobFiles
from .sending import adopt as adopt
from .sending import send as send
from .storage import Upload as Upload
