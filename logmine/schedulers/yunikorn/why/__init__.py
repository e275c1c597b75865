"""Why YuniKorn's applications wait."""
