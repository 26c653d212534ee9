"""Measures, providers' health, alerts and metrics."""
