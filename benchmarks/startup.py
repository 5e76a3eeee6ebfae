"""What a user waits for: imports, help, a first result, and a large result folder."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pydicom.examples
from timing import median_seconds, print_header, print_row

import ekgmorph


def show(title: str, *words: object, rounds: int = 5) -> None:
    """Each is a new process, with the files that it reads already in the page cache."""
    run = partial(
        subprocess.run, [sys.executable, *map(str, words)], capture_output=True, check=True
    )
    print_row(title, f"{median_seconds({title: run}, rounds)[0][title]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--morphs", type=int, default=200_000, help="in the large folder")
    count, ekg = parser.parse_args().morphs, pydicom.examples.get_path("waveform")
    loaded = "import ekgmorph; model = ekgmorph.load_model();"
    print_header("What", "Seconds")
    show("`import ekgmorph`", "-c", "import ekgmorph")
    show("`ekgmorph --help`", "-m", "ekgmorph", "--help")
    show(
        "first morph of a ready-cut beat", "-c", f"{loaded} model.morph(model.sample(1), 'mi', 0.5)"
    )
    show("first morph of a DICOM file", "-c", f"{loaded} model.morph({str(ekg)!r}, 'mi', 0.5)")

    model = ekgmorph.load_model()
    some = model.morph(model.sample(2000), "mi", "high")
    with tempfile.TemporaryDirectory() as name:
        some[[index % len(some) for index in range(count)]].save(folder := Path(name, "out"))
        opening = f"import ekgmorph; ekgmorph.open_results({str(folder)!r}).frames[-1]"
        show(f"opening {count:,} morphs, and one's frames", "-c", opening, rounds=3)
        show(f"`ekgmorph report` on {count:,} morphs", "-m", "ekgmorph", "report", folder, rounds=1)


if __name__ == "__main__":
    main()
