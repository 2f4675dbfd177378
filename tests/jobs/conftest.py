import tests.jobs.handlers  # noqa: F401  (Importing them registers them.)
