"""What every output does. To add one, subclass Sink and list it in cli/events.py."""

from abc import ABC, abstractmethod

from logmine.model.events import Event
from logmine.outputs.text_file import TextFile


class Sink(ABC):
    unacknowledged = 0
    # Why it is not delivering just now.
    trouble: str | None = None
    # The file that it writes, which the run puts in place.
    file: TextFile | None = None

    @abstractmethod
    def write(self, events: list[Event]) -> None:
        """Write events. It may block while the destination is away. A live run also calls it with none at times."""

    def confirm(self) -> None:  # noqa: B027
        """Return only when all that was written is safely stored."""

    def close(self) -> None:  # noqa: B027
        """Release resources, without waiting."""
