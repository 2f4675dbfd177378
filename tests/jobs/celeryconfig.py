"""A real worker has the tests' handlers if CELERY_CONFIG_MODULE names this module."""

imports = ["tests.jobs.handlers"]
