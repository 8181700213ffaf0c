"""The machinery behind `fit`: one driver, two backends, and what they record."""
