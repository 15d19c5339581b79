"""How long a user waits: for --help, for the demo, and for a profile the first and the second time.

    python -m benchmarks.waiting runs/gpt --train wikitext2_train.txt --test wikitext2_valid.txt

The arguments are those of the profile. Every time is that of a whole process.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import measured


def main():
    print(f"--help: {statistics.median(measured('--help')[0] for _ in range(11)):.2f} s", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        print(
            "demo: {:.0f} s, {:.1f} GB".format(*measured("demo", "--out", Path(scratch, "demo"))), flush=True
        )
        command = ("profile", *sys.argv[1:], "--out", Path(scratch, "profile"))
        (first, memory), (second, _) = measured(*command), measured(*command)
    print(f"profile: {first:.0f} s, {memory:.1f} GB; again {second:.1f} s, {second / first:.3f} of the first")


if __name__ == "__main__":
    main()
