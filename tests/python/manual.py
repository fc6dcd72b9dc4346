"""Runs the examples of docs/python.md in the current folder, and checks what they print."""

import doctest
import re
import sys
from pathlib import Path

MANUAL = Path(__file__).resolve().parents[2] / "docs/python.md"

if __name__ == "__main__":
    # A blank line in place of each fence ends the output that is expected above it.
    text = re.sub(r"^```.*", "", MANUAL.read_text(), flags=re.MULTILINE)
    examples = doctest.DocTestParser().get_doctest(text, {}, MANUAL.name, str(MANUAL), 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    sys.exit(failed > 0 or attempted == 0)
