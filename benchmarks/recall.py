"""How many bugs that were known beforehand the campaigns of campaigns.py found again.

Usage: python benchmarks/recall.py FOLDER [KNOWN_BUGS]

labels.toml names the known bugs, and the cause that stands for each. KNOWN_BUGS is another list of them, as a folder
with FRAMEWORK/NAME.py for each. One that labels.toml lacks then counts as missed.
"""

import sys
from pathlib import Path

from harness import table
from labels import LABELS, bugs, corpora, labelled


def main():
    found = bugs(pair for corpus in corpora(sys.argv[1]) for pair in labelled(corpus))
    causes = {(framework, name): cause for framework, one in LABELS["known"].items() for name, cause in one.items()}
    known = [(path.parent.name, path.stem) for folder in sys.argv[2:] for path in Path(folder).glob("*/*.py")] or causes
    missed = {(framework, name) for framework, name in known if (framework, causes.get((framework, name))) not in found}
    rows = []
    for framework in sorted({framework for framework, _ in known}):
        names = sorted(name for one, name in known if one == framework)
        lost = [name for name in names if (framework, name) in missed]
        lost = [f"{name}*" if causes.get((framework, name)) is False else name for name in lost]
        rows.append([framework, f"{len(names) - len(lost)} of {len(names)}", ", ".join(lost)])
    table(["Framework", "Found again", "Missed (*: no graph can express it)"], rows)
    print(f"Recall: {len(known) - len(missed)} of {len(known)}, {1 - len(missed) / len(known):.0%}")


if __name__ == "__main__":
    main()
