"""Carry out a job under `python -m unittest` or Django's `manage.py test`.

The user's own command runs, with their settings and their runner. We take over at the moment when
it calls its suite, and by then Django has created and migrated its databases.
"""
