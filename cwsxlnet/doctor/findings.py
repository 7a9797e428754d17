"""The doctor's report."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, get_args

from cwsxlnet.runtime.errors import UserError

Status = Literal["ok", "skipped", "warning", "failed"]


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status  # with a warning, jobs run, but more slowly than they could
    detail: str
    remedy: str | None = None  # every warning and failure has one

    @classmethod
    def of_error(cls, check: str, error: Exception, remedy: str) -> "Finding":
        lines = str(error).strip().splitlines() or [""]
        detail = " ".join(lines) if isinstance(error, UserError) else f"{type(error).__name__}: {lines[-1]}"
        return cls(check, "failed", detail, remedy)

    @property
    def gravity(self) -> int:
        return get_args(Status).index(self.status)


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...]
    rank: int = 0  # under a launcher, the one that they are about

    @property
    def ok(self) -> bool:
        """Whether nothing failed."""
        return all(finding.status != "failed" for finding in self.findings)

    def as_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, "rank": self.rank, "findings": [asdict(finding) for finding in self.findings]}

    def __str__(self) -> str:
        width = max(len(finding.check) for finding in self.findings)
        lines = [f"Rank {self.rank}:"] if self.rank else []
        for finding in self.findings:
            lines.append(f"{finding.check:<{width}}  {finding.status:<7}  {finding.detail}")
            if finding.remedy:
                lines.append(f"{'':<{width}}  {'':<7}  {finding.remedy}")
        return "\n".join(lines)
