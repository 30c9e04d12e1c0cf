"""Can this loop become separate tests, and does that help?"""
