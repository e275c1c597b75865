"""Log text to records: envelopes, multi-line framing and time. Knows nothing of offers."""
