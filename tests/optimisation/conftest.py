from tests.evaluation.conftest import few_folds, images, irma

__all__ = ["few_folds", "images", "irma"]
