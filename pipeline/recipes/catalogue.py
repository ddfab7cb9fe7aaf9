"""The recipes, by name."""

from scoretrail.pipeline.recipes.recipe import Recipe

CATALOGUE = {"bacs": Recipe("A Bayesian-tuned random forest", print, {"selector": "boruta"}, {})}
