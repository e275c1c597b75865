"""The diagnosis of YuniKorn's applications."""
