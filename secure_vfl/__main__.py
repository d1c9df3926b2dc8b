import os
import sys


def main() -> None:
    # Between products, OpenBLAS's threads would spin on the cores that ours need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Arrow's own allocator reserves a gigabyte, which under a cap on memory starves all else.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:  # The imports take long enough to be interrupted.
        from secure_vfl.cli.main import main as run_command
    except KeyboardInterrupt:
        sys.exit(130)
    run_command()


if __name__ == "__main__":
    main()
