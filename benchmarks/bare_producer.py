"""The yardstick for Kafka: prints the seconds that kafka-python alone takes to send ready-made messages."""

import sys
import time
from pathlib import Path

from kafka import KafkaProducer

from logmine.model.events import from_json
from logmine.outputs.kafka import headers_of, key_of, producer_settings

address, events = sys.argv[1:]
messages = [
    (line, key_of(event := from_json(line)), headers_of(event)) for line in Path(events).read_bytes().splitlines()
]
started = time.perf_counter()
producer = KafkaProducer(bootstrap_servers=address, **producer_settings({}))
results = [producer.send("bare", *message) for message in messages]
producer.flush()
seconds = time.perf_counter() - started
assert all(result.succeeded() for result in results)
producer.close()
print(seconds)
