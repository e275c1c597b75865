"""`--listen`: metrics, health and the page, served beside the reading."""
