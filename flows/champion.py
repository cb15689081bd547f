"""Finding the standing champion, and turning a verdict into registered models that are ready to rank."""

from contextlib import suppress
from dataclasses import dataclass, field

from nightrank.components.candidates import Candidate
from nightrank.components.model import Model
from nightrank.components.ranking.output import ModelRef, Night
from nightrank.components.ranking.rankers import recall_on
from nightrank.components.ranking.shards import Arm, Lineup
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.recall.recall import PRERANK, TRENDING, wanted_channels
from nightrank.components.training_set import Splits
from nightrank.components.verdict import Standing, Verdict, quality_of, require_features, retire
from nightrank.days import day_date
from nightrank.errors import ModelError
from nightrank.flows.steps import step
from nightrank.flows.training import Trained, refit
from nightrank.registry.night_run import NightRun
from nightrank.registry.pin import read_pin
from nightrank.registry.store import Registry


def load_standing(registry: Registry, calendar: FitCalendar, previous: Night | None, splits: Splits | None) -> Standing:
    config, pin = calendar.history.config, read_pin(calendar.history.config)
    pinned = pin.model if pin and pin.since <= day_date(calendar.history.day) else None
    ref = pinned or (previous.standing if previous else None)
    if ref is None:
        return Standing()
    try:
        model, prerank = usable_model(registry, calendar, ref)
    except ModelError as error:
        return retire(ref, error)
    quality = quality_of(model, splits, config.labelled) if splits else None
    return Standing(ref, model, prerank, bool(pinned), quality=quality)


def usable_model(registry: Registry, calendar: FitCalendar, ref: ModelRef) -> tuple[Model, Model | None]:
    model, prerank = registry.load(ref)
    recall = recall_on(calendar, calendar.history.day)
    for each in filter(None, (model, prerank)):
        require_features(each, recall)
    return model, prerank if PRERANK in wanted_channels(calendar.history.config) else None


@dataclass(frozen=True)
class Appointment:
    """What the night's steps know by the time that a verdict is in."""

    run: NightRun
    calendar: FitCalendar
    splits: Splits | None
    trained: Trained
    standing: Standing
    previous: Night | None
    _registered: dict[str, tuple[Model, ModelRef]] = field(default_factory=dict)

    def appoint(self, verdict: Verdict) -> tuple[Lineup, Night]:
        history, standing = self.calendar.history, self.standing
        ref, prerank = None, self.trained.prerank
        by: Model | str = verdict.channel
        if verdict.winner:
            by, ref = self._register(verdict.winner, verdict)
        elif verdict.fallback:
            by, ref, prerank = verdict.fallback, standing.ref, standing.prerank
        champion = Arm(by, ref.version if ref else None)
        other, arm_model = self._other_arm(verdict, champion, ref)
        night = Night(
            date=self.run.date,
            model=ref,
            standing=ref or standing.ref,
            predecessor=self.previous.date if self.previous else None,
            reason=verdict.reason,
            fingerprint=history.fingerprint,
            challenger=self._register(verdict.held, verdict)[1] if verdict.held else None,
            experiment=history.config.experiment if other else None,
            arm_model=arm_model,
        )
        return Lineup(self.calendar, champion, prerank, other), night

    def _other_arm(self, verdict: Verdict, champion: Arm, ref: ModelRef | None) -> tuple[Arm | None, ModelRef | None]:
        """If the arm's model is not to be had tonight, the champion serves everyone."""
        experiment, previous = self.calendar.history.config.experiment, self.previous
        if experiment is None or experiment.arm == TRENDING:
            return Arm(TRENDING) if experiment else None, None
        if ref and ref.name == experiment.arm:
            return champion, ref
        for candidate in self.trained.candidates:
            if isinstance(candidate, Candidate) and candidate.name == experiment.arm:
                model, ref = self._register(candidate, verdict)
                return Arm(model, ref.version), ref
        if previous and previous.arm_model and previous.experiment == experiment:
            with suppress(ModelError):
                model, _ = usable_model(self.run.registry, self.calendar, previous.arm_model)
                return Arm(model, previous.arm_model.version), previous.arm_model
        return None, None

    def _register(self, candidate: Candidate, verdict: Verdict) -> tuple[Model, ModelRef]:
        """Once, even if it is both the one that waits and the experiment's arm."""
        assert self.splits is not None
        if candidate.name not in self._registered:
            history = self.calendar.history
            model = refit(candidate, self.splits, history.config)
            details = self.trained.prerank, candidate, verdict.reason, history.fingerprint
            ref = step(f"register {candidate.name}", self.run.register, model, *details)
            self._registered[candidate.name] = model, ref
        return self._registered[candidate.name]
