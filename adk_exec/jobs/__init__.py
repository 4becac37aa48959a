"""Durable work on DBOS: batches, cron jobs and teams, which share one queue and one worker.

The commands are in the modules `batches`, `cron`, `teams` and `workers`. Each function that
reaches the database has an async twin, named with a leading `a`.
"""
