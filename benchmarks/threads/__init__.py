"""What a second thread gains, in wall time. Run it on an idle machine."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    task: str
    design: str
    size: tuple[int, int]
    arguments: dict

    @property
    def key(self):
        return self.task, "{:,} x {:,}".format(*self.size)
