"""Windows has several spellings for one file, and names that are no files. The path guard refuses both."""

import re
from pathlib import PureWindowsPath

RESERVED = re.compile(
    r"(?i)^(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]|conin\$|conout\$) *(\.|$)"  # a device
    r"|[. ]$"  # ".env." is ".env"
    r'|[:*?"<>|]'  # ".env::$DATA" is ".env" too
)


def reserved_name(given: str) -> str | None:
    path = PureWindowsPath(given)
    if path.drive.startswith("\\\\") or (path.drive and not path.root):
        return path.drive  # even a look at \\server\share would send the user's login to that server
    names = path.parts[1:] if path.anchor else path.parts
    return next((name for name in names if name != ".." and RESERVED.search(name)), None)
