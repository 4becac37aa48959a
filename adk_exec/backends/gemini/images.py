"""Images. In headless mode gemini skips one that the prompt mentions, so only ACP can send it."""

from __future__ import annotations

import contextlib
import re

from ...files import open_regular
from ...options import Options
from ...protocols.json_lines import Record
from ..turn import Turn

READ_THEM = "Before anything else, look at each attached image with read_file."
NOT_SENT = "gemini's headless mode takes no image in a prompt, so the model is told to read it"
_STARTS = rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF(?s:.){4}WEBP"


def are_attached(options: Options) -> bool:
    """A pipe is left unread."""
    for path in options.files or ():
        with contextlib.suppress(OSError, RuntimeError), open_regular(path.expanduser()) as file:
            if re.match(_STARTS, file.read(12)):
                return True
    return False


def as_resources(turn: Turn) -> list[Record]:
    """Beside a link or a resource it drops an image block, so the image must come this way too."""
    folder, images = turn.attachments_dir, {image.path for image in turn.images}
    if not (images and folder):
        return []
    others = (path for path in folder.rglob("*") if path.is_file() and path not in images)
    if "@" not in turn.prompt and not any(str(path) in turn.prompt for path in others):
        return []
    embedded = (
        {"uri": image.path.as_uri(), "mimeType": image.media_type, "blob": image.base64()}
        for image in turn.images
    )
    return [{"type": "resource", "resource": resource} for resource in embedded]
