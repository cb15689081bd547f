"""Gathering a night's outcome for the caller."""

from dataclasses import asdict, dataclass
from datetime import date

from nightrank.components.candidates import Candidate, Failure
from nightrank.components.metrics.lists import ListQuality
from nightrank.components.ranking.evaluation import ListReport
from nightrank.components.ranking.output import Night, Output
from nightrank.components.selection import Choice
from nightrank.components.training_set import Splits
from nightrank.components.validation.suite import Validated
from nightrank.components.verdict import Verdict
from nightrank.feature_store.inputs import Inputs
from nightrank.results import ArmComparison, CandidateResult, NightResult


@dataclass(frozen=True)
class Findings:
    """What a night learned on the way to its verdict."""

    splits: Splits | None
    candidates: list[Candidate | Failure]
    choice: Choice
    held_out: ListReport
    served: tuple[date, ListQuality] | None


def summarise(
    night: Night,
    output: Output,
    inputs: Inputs,
    validated: Validated,
    findings: Findings,
    verdict: Verdict,
    arms: ArmComparison | None,
) -> NightResult:
    return NightResult(
        date=night.date,
        champion=night.model.name if night.model else None,
        model_version=night.model.version if night.model else None,
        channel=None if night.model else verdict.channel,
        reason=night.reason,
        users=night.users,
        rows=night.rows,
        short_lists=night.short_lists,
        path=str(output.file(night.date)),
        candidates=[_candidate(each, findings.choice.objections.get(each.name)) for each in findings.candidates],
        relative_scores=not inputs.config.labelled,
        ndcg={name: quality.ndcg for name, quality in findings.held_out.quality.items()},
        events=asdict(inputs.counts),
        warnings=[str(finding) for finding in validated.warnings],
        arms=arms,
    )


def _candidate(candidate: Candidate | Failure, objection: str | None) -> CandidateResult:
    if isinstance(candidate, Failure):
        return CandidateResult(model=candidate.name, objection=objection)
    return CandidateResult(
        model=candidate.name, **asdict(candidate.quality), seconds=candidate.seconds, objection=objection
    )
