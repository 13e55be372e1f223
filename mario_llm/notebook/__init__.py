"""Jupyter and Colab: how results and progress look there, and the settings that all cells share."""
