"""Recipes, the loop, metrics, the report and the saved model."""
