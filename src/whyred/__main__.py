import signal


def main() -> None:
    # Until our imports are done there is nothing to clean up, and no use for a traceback.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    from whyred.frontends import cli

    cli.main()


if __name__ == "__main__":
    main()
