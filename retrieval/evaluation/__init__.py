"""Measures how well experiments classify: runs, grid searches and the papers' experiments.

Each kind of evaluation is an ``EvaluationJob`` in ``models``, a form in ``options``, a module with
``start`` and ``compute`` (``runs``, ``grid_search``, ``papers``) and a handler in ``jobs``. The
list, the deletion and the access rules are shared, so a new kind adds these four and its report.
"""
