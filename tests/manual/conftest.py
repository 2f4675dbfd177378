from tests.evaluation.conftest import few_folds
from tests.regions.conftest import tiny_encoder

__all__ = ["few_folds", "tiny_encoder"]
