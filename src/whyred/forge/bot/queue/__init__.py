"""The bot's own queue, which tests pull requests together with their target before they merge."""
