"""Where do time and memory go?"""
