"""The bytes of any input to events: tells logs, JSON documents and saved events apart by content."""
