"""What is remembered of Marathon's last replies, to tell what the next one lacks."""

from msgspec import Struct, field


class QueueState(Struct):
    """The input that last gave a whole queue, with its apps and the `since` of each."""

    waiting: dict[str, dict[str, str | None]] = field(default_factory=dict)
    # The input that last gave an agent list, with the host of each agent.
    agents: dict[str, dict[str, str]] = field(default_factory=dict)
