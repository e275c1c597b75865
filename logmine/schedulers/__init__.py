"""One folder for each scheduler, behind the protocol in base.py."""
