import gc
import signal


def main() -> None:
    # Until our imports are done there is nothing to clean up, and no use for a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.set_threshold(50_000)  # Imports make many objects and no garbage.
    from whyred.frontends import cli

    cli.main()


if __name__ == "__main__":
    main()
