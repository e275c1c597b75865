"""The columns of events as CSV. docs/events.md describes them."""

SCALARS = ("cpus", "mem", "disk", "gpus")
# People append to these files, so a released column keeps its place.
COLUMNS = (
    *("type", "id", "time", "scheduler", "cluster", "app_id", "hostname"),
    *("reasons", "categories", "shortfalls", "missing_ports", "constraints", "unchecked", "inferred"),
    *(f"needs_{name}" for name in (*SCALARS, "ports", "dynamic_ports", "roles")),
    "other_needs",
    *(f"{side}_{name}" for side in ("offered", "free", "total") for name in SCALARS),
    *("app_candidates", "app_candidates_complete", "offer_id", "agent_id", "partition", "queue", "pod"),
    *("message", "count", "instances", "wait_seconds", "delay_seconds", "cause", "last_offer_at", "truncated"),
    *("source_input", "source_line", "source_host", "source_pid"),
)
HEADER = ",".join(COLUMNS).encode() + b"\r\n"
