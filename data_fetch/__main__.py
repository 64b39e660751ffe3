"""List the data sets, or download one."""

import argparse
import sys

from .catalogue import DATASETS, describe, fetch


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m data_fetch", description=__doc__)
    parser.add_argument("name", nargs="?", choices=DATASETS, help="omit it to list them all")
    parser.add_argument("--yes", action="store_true", help="do not ask before downloading")
    arguments = parser.parse_args(argv)
    if arguments.name is None:
        print(*map(describe, DATASETS), sep="\n\n")
        return
    try:
        print(f"{arguments.name} is in {fetch(arguments.name, ask=not arguments.yes)}")
    except EOFError:
        sys.exit("\nerror: there is no terminal to answer on. Run it in one, or pass --yes.")
    except (OSError, RuntimeError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
