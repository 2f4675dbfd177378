from django.apps import AppConfig

from retrieval.jobs import chores


class JobsConfig(AppConfig):
    name = "retrieval.jobs"

    def ready(self) -> None:
        chores.register("retrieval.jobs.apps.clear_sessions", 24 * 60 * 60)
        chores.register("retrieval.jobs.shards.delete_orphans", 24 * 60 * 60)


def clear_sessions() -> None:
    from django.contrib.sessions.backends.db import SessionStore

    SessionStore.clear_expired()
