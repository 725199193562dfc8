"""Optuna studies, and the stages that each cell wants next."""
