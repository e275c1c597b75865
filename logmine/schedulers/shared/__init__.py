"""What more than one scheduler is built from."""
