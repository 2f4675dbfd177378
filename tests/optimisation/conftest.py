from tests.evaluation.conftest import images, irma

__all__ = ["images", "irma"]
