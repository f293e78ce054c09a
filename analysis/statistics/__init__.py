"""Rates, confidence intervals, misclassification correction and period comparisons."""
