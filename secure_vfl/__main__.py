import sys


def main() -> None:
    try:  # The imports take long enough to be interrupted.
        from secure_vfl.cli.main import main as run_command
    except KeyboardInterrupt:
        sys.exit(130)
    run_command()


if __name__ == "__main__":
    main()
