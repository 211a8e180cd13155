"""Reads and writes Avro with Confluent's own client.

confluent.py BROKER REGISTRY read TOPIC COUNT prints so many messages, a line of JSON for each.
confluent.py BROKER REGISTRY write TOPIC DATABASE writes some changes to the table t, as Debezium would.
"""

import datetime
import decimal
import json
import sys
from typing import Any

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

broker, url, command, topic, argument = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
settings = {"bootstrap.servers": broker, "enable.metrics.push": False}
of_key, of_value = SerializationContext(topic, MessageField.KEY), SerializationContext(topic, MessageField.VALUE)


def read(count: int) -> None:
    consumer, decode = Consumer({**settings, "group.id": "unused", "enable.auto.commit": False}), AvroDeserializer(registry)
    consumer.assign([TopicPartition(topic, 0, 0)])
    for message in consumer.consume(count, timeout=120):
        value = decode(message.value(), of_value)
        parts = [decode(message.key(), of_key), value and value["op"], value and (value["after"] or value["before"])]
        print(json.dumps(parts, default=str, sort_keys=True))
    consumer.close()


def record(name: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t, **({"default": None} if isinstance(t, list) else {})} for n, t in fields.items()],
    }


def write(database: str) -> None:
    columns = {
        "id": "int",
        "total": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "day": {"type": "int", "connect.name": "io.debezium.time.Date"},
        "at": ["null", {"type": "long", "logicalType": "timestamp-micros"}],
        "tags": ["null", {"type": "array", "items": "string"}],
    }
    row = {"total": decimal.Decimal("-12.50"), "day": 19782, "at": datetime.datetime(2024, 1, 2, tzinfo=datetime.timezone.utc), "tags": ["a"]}
    changes = [("c", 1, {}), ("c", 2, {}), ("u", 1, {"note": "é"}), ("d", 2, {"note": None})]
    producer, key = Producer(settings), AvroSerializer(registry, json.dumps(record("Key", {"id": "int"})))
    for position, (op, id_, added) in enumerate(changes, 1):
        envelope = record("Envelope", {
            "before": ["null", record("Value", columns | {name: ["null", "string"] for name in added})],
            "after": ["null", "Value"],
            "source": record("Source", {"connector": "string", "db": "string", "table": "string", "file": "string", "pos": "long"}),
            "op": "string",
        })
        source = {"connector": "mysql", "db": database, "table": "t", "file": "binlog.000001", "pos": position}
        value = {"before" if op == "d" else "after": {"id": id_, **row, **added}, "source": source, "op": op}
        producer.produce(topic, key=key({"id": id_}, of_key), value=AvroSerializer(registry, json.dumps(envelope))(value, of_value))
    sys.exit(producer.flush(120))


if command == "read":
    read(int(argument))
else:
    write(argument)
