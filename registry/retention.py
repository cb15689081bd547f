"""Removing what the config no longer wants kept. Only files that nightrank wrote are touched."""

import contextlib
from datetime import timedelta

from nightrank.components.ranking.output import Night, Output
from nightrank.components.ranking.publishing import vector_files
from nightrank.components.recall.calendar import forget_fits
from nightrank.config import Config
from nightrank.days import day_number
from nightrank.errors import NightrankError
from nightrank.feature_store.event_store import Manifest, store_roots
from nightrank.registry.pages import remove_pages
from nightrank.registry.pin import read_pin
from nightrank.registry.store import Registry


def apply_retention(config: Config, output: Output, registry: Registry, night: Night) -> None:
    """Ages count back from `night`, so a backfill keeps what its later nights still need."""
    keep, day = config.retention, day_number(night.date)
    if keep.features_days:
        forget_fits(config, before=day - keep.features_days)
    for root in store_roots(config) if keep.events_days else ():
        manifest = Manifest.load(root)
        manifest.first_day = max(manifest.first_day, day - (keep.events_days or 0))
        manifest.save(root)
    if keep.model_versions:
        _remove_versions(config, output, registry, keep.model_versions)
    if keep.lists_days:
        last = night.date - timedelta(days=keep.lists_days)
        remove_pages(config, registry, lambda date: date <= str(last) and date != str(night.predecessor))
        for date in (date for date in output.dates if date <= last):
            with contextlib.suppress(NightrankError):  # Not nightrank's file.
                if (old := output.night(date)) and old.date != night.predecessor:
                    for path in (*vector_files(config, date).values(), output.file(date)):
                        path.unlink(missing_ok=True)
                        if path.parent.exists() and not any(path.parent.iterdir()):
                            path.parent.rmdir()


def _remove_versions(config: Config, output: Output, registry: Registry, count: int) -> None:
    """Never the champion, the one before it, a pinned or waiting one, or any with an alias."""
    pin, champions = read_pin(config), set()
    spared = {*registry.aliases().values(), *([pin.model.version] if pin else [])}
    for night in output.earlier():
        champions |= {night.standing.version} if night.standing else set()
        spared |= {night.arm_model.version} if night.arm_model else set()
        if len(champions) == 2:
            break
    for ref in registry.versions()[:-count]:
        if ref.version not in spared | champions:
            registry.delete(ref)
