"""Where bytes come from: files, archives, pipes, the journal, HTTP and Kafka topics."""
