"""XPlane's protobuf messages, built at run time from their field numbers. Fields that are not read are left out."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field's number and type; * repeats. Text is declared as bytes, so that invalid UTF-8 cannot fail the parse.
_FIELDS = {
    "Stat": {
        "metadata_id": (1, "int64"),
        "double": (2, "double"),
        "unsigned": (3, "uint64"),
        "signed": (4, "int64"),
        "text": (5, "bytes"),
        "reference": (7, "uint64"),
    },
    "Event": {
        "metadata_id": (1, "int64"),
        "offset_ps": (2, "int64"),
        "duration_ps": (3, "int64"),
        "stats": (4, "*Stat"),
        "num_occurrences": (5, "int64"),
    },
    "Line": {
        "id": (1, "int64"),
        "name": (2, "bytes"),
        "timestamp_ns": (3, "int64"),
        # Parsed one at a time, since a parsed event is many times its size in the file.
        "events": (4, "*bytes"),
        "display_name": (11, "bytes"),
    },
    "EventMetadata": {"name": (2, "bytes"), "display_name": (4, "bytes"), "stats": (5, "*Stat")},
    "EventEntry": {"id": (1, "int64"), "value": (2, "EventMetadata")},
    "StatMetadata": {"name": (2, "bytes")},
    "StatEntry": {"id": (1, "int64"), "value": (2, "StatMetadata")},
    "Plane": {
        "name": (2, "bytes"),
        "lines": (3, "*Line"),
        "event_metadata": (4, "*EventEntry"),
        "stat_metadata": (5, "*StatEntry"),
        "stats": (6, "*Stat"),
    },
    "Space": {"planes": (1, "*Plane"), "errors": (2, "*bytes"), "warnings": (3, "*bytes"), "hostnames": (4, "*bytes")},
}


def _message_classes(*wanted: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="xplane.proto", syntax="proto2")
    for message_name, fields in _FIELDS.items():
        message = file.message_type.add(name=message_name)
        for name, (number, written) in fields.items():
            kind = written.removeprefix("*")
            label = "LABEL_OPTIONAL" if kind == written else "LABEL_REPEATED"
            typed = {"type": "TYPE_MESSAGE", "type_name": f".{kind}"} if kind in _FIELDS else {}
            message.field.add(name=name, number=number, label=label, **(typed or {"type": f"TYPE_{kind.upper()}"}))
    # A pool of its own, so that nothing collides with TensorFlow's messages in the same process.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in wanted]


Space, Event = _message_classes("Space", "Event")
