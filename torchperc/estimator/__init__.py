"""The scikit-learn front door."""

from torchperc.estimator.classifier import PerceptronClassifier

__all__ = ["PerceptronClassifier"]
