"""Changing a served model while everything keeps running."""

import time

import numpy as np

from ekgmorph.errors import BundleError, DeadlineError, DeviceError, NotFoundError
from ekgmorph.jobs.fleet import Fleet
from ekgmorph.jobs.model_store import publish_bundle
from ekgmorph.jobs.registry import Registry, Versions
from ekgmorph.jobs.store import Store
from ekgmorph.model.bundle import Bundle
from ekgmorph.model.networks import Networks

_WARM_UP_S = 180


def verify_bundle(networks: Networks) -> None:
    """Its digests were checked when it was read. This runs it."""
    try:
        outputs = networks.exercise()
    except (DeviceError, KeyError, IndexError, ValueError) as error:
        raise BundleError(f"the bundle cannot be run ({error}); make it again") from None
    if outputs[0].shape[1:] != networks.bundle.spec.shape or not all(
        np.isfinite(x).all() for x in outputs
    ):
        raise BundleError(
            "the bundle gives results that are misshapen or not finite; make it again"
        )


def add_model(
    bundle: Bundle, store: Store, registry: Registry, fleet: Fleet, *, as_default: bool
) -> int:
    """Serve it once every worker has warmed it up, and say how many did."""
    verify_bundle(Networks(bundle))
    publish_bundle(store, bundle)
    registry.propose(bundle.digest, _WARM_UP_S)
    try:
        workers = _await_warm_up(bundle.digest, fleet)

        def activate(versions: Versions) -> None:
            history = versions.added.setdefault(bundle.manifest.name, [])
            history += [bundle.digest] * (history[-1:] != [bundle.digest])
            versions.defaults += [bundle.digest] * as_default

        registry.change(activate)
    finally:
        registry.propose(bundle.digest, 0)
    return workers


def roll_back(name: str, registry: Registry) -> str:
    """Undo the name's last `add_model`. Gives the digest now served, or "" if none was added."""

    def undo(versions: Versions) -> None:
        if not (history := versions.added.get(name)):
            raise NotFoundError(
                f"no version of {name!r} was added, so there is none to roll back; the added "
                f"models are {', '.join(versions.current) or 'none'}"
            )
        removed = history.pop()
        versions.defaults = [own for own in versions.defaults if own != removed or own in history]

    return registry.change(undo).current.get(name, "")


def _await_warm_up(digest: str, fleet: Fleet) -> int:
    deadline, expected = time.monotonic() + _WARM_UP_S, {own.name for own in fleet.workers()}
    while True:
        verdicts = {worker.name: worker.models.get(digest) for worker in fleet.workers()}
        if failed := {name: reason for name, reason in verdicts.items() if reason}:
            name, reason = failed.popitem()
            raise BundleError(f"worker {name} cannot run the bundle, so it is not served: {reason}")
        # A bundle that crashes workers must not pass for want of anyone to object.
        if None not in verdicts.values() and (verdicts or not expected):
            return len(verdicts)
        if time.monotonic() > deadline:
            raise DeadlineError(
                f"not every worker warmed the bundle up within {_WARM_UP_S} s, so it is not "
                "served; see their logs"
            )
        time.sleep(0.1)
