"""The job that runs experiments for the bot, which holds a token and so may run no test."""
