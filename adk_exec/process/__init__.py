"""Starting an agent under a guard process that ends its whole tree, and reading its output."""

from .capture import Capture as Capture
from .capture import Sink as Sink
from .child import Child as Child
from .child import Command as Command
from .lines import LineReader as LineReader
from .lines import OversizeLine as OversizeLine
from .programs import find_program as find_program
from .start_limits import one_at_a_time as one_at_a_time
from .streams import OutputTooLarge as OutputTooLarge
