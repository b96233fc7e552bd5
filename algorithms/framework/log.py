"""The message log of a computation, with or without a Processing feedback object."""

from __future__ import annotations

from dataclasses import dataclass, field

from qgis.core import QgsProcessingFeedback


@dataclass(eq=False)
class Log:
    """Collects warnings, and forwards every message to `feedback` unless that is None."""

    feedback: QgsProcessingFeedback | None = None
    warnings: list[str] = field(default_factory=list)

    def log_info(self, message: str) -> None:
        """Forward an informational `message`."""
        if self.feedback is not None:
            self.feedback.pushInfo(message)

    def log_warning(self, *messages: str) -> None:
        """Append each of `messages` to `warnings` and forward it, skipping duplicates."""
        for message in messages:
            if message not in self.warnings:
                self.warnings.append(message)
                if self.feedback is not None:
                    self.feedback.pushWarning(message)

    def set_stage(self, stage: str) -> None:
        """Set the progress text to `stage`."""
        if self.feedback is not None:
            self.feedback.setProgressText(stage)
