"""What a check finds."""

from dataclasses import dataclass, field


@dataclass
class Section:
    """What was found of the config, or of one source."""

    title: str
    summary: str = ""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Each of these would stop a run, or leave its report incomplete."""
    cautions: int = 0
    """How many of its notes tell of a failure that stops no run."""
    fetches: str = ""
    """What a full run would ask of this source."""

    def describe(self) -> str:
        lines = [f"{self.title}: {self.summary}", *(f"  {note}" for note in self.notes)]
        lines += ["  PROBLEM: " + problem.replace("\n", "\n  ") for problem in self.problems]
        return "\n".join(lines)
