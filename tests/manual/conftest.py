from tests.evaluation.conftest import few_folds

__all__ = ["few_folds"]
