"""Takes the code out of a page of the docs, so that tests can run it.

usage: manual.py PAGE FOLDER

A block after a line that ends in "`NAME`:" becomes the file NAME. The other sh blocks, in order,
become commands.sh.
"""

import re
import sys
from pathlib import Path

BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def extract(page: Path, folder: Path, section: str = "") -> None:
    text = page.read_text()
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    commands = "set -e\n"
    for name, language, code in BLOCK.findall(text):
        if name:
            (folder / name).write_text(code)
        elif language == "sh":
            commands += code
    (folder / "commands.sh").write_text(commands)


if __name__ == "__main__":
    extract(Path(sys.argv[1]), Path(sys.argv[2]))
