"""Durable work on DBOS: batches, cron jobs and teams, which share one queue and one worker.

Each public function that reaches the database has an async form, named with a leading `a`. That of
`teams.wait` is `teams.wait_async`.
"""

__all__ = ["batches", "cron", "teams", "workers"]
