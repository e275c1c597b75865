"""Archives in parallel: plan pieces, predict the state each starts in, run them, and merge in order."""
