"""`ekgmorph models`."""

from argparse import Namespace
from collections.abc import Mapping

from ekgmorph.model.bundle import read_bundle
from ekgmorph.spec import BeatSpec


def models(arguments: Namespace) -> None:
    if arguments.server:
        from ekgmorph.client.client import connect

        with connect(arguments.server) as client:
            for served in client.models():
                _describe(*served)
    else:
        bundle = read_bundle(arguments.model)
        units = {name: outcome.unit for name, outcome in bundle.manifest.outcomes.items()}
        _describe(bundle.manifest.name, bundle.digest, bundle.spec, units)


def _describe(name: str, digest: str, spec: BeatSpec, units: Mapping[str, str]) -> None:
    outcomes = ", ".join(
        f"{outcome} ({unit})" if unit else outcome for outcome, unit in units.items()
    )
    print(f"{name}\n  digest    {digest}\n  outcomes  {outcomes}")
    print(f"  beats     {' '.join(spec.leads)}; {spec.samples} samples at {spec.rate_hz:g} Hz")
