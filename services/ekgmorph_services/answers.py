"""What the service computes itself, on the CPU: scores and evidence. These functions block."""

from collections.abc import Sequence

import numpy as np

from ekgmorph.beats.collection import rows_of_sources
from ekgmorph.beats.rows import Cutting, with_flags
from ekgmorph.errors import InputError
from ekgmorph.evidence.evidence import explain
from ekgmorph.model.networks import Networks
from ekgmorph.model.strips import strip_width
from ekgmorph.results.morphs import Origin
from ekgmorph.results.plan import make_plan, pick_outcome
from ekgmorph.v1 import data_pb2, service_pb2
from ekgmorph.wire.basics import MAX_CALL_INPUTS, MAX_EXPLAINED, pack_rows, pack_tensor
from ekgmorph.wire.evidence import pack_evidence
from ekgmorph.wire.options import unpack_options
from ekgmorph.wire.results import unpack_morphs
from ekgmorph_services import intake


def predict(
    networks: Networks, inputs: data_pb2.Inputs, roots: Sequence[str]
) -> service_pb2.PredictResponse:
    cutting = Cutting(networks.bundle.spec, strips=networks.manifest.strips)
    if intake.inputs_kind(inputs) == "beats":
        beats = with_flags(intake.checked_beats(inputs.beats, cutting, 0), cutting.spec)
    else:
        intake.check_count(len(inputs.recordings), MAX_CALL_INPUTS)
        sources = [intake.checked_source(r, i, roots) for i, r in enumerate(inputs.recordings)]
        beats = rows_of_sources(sources, cutting)
    intake.check_count(len(beats), MAX_CALL_INPUTS)
    scores = networks.predict(beats.signal, beats.strips)
    response = service_pb2.PredictResponse(
        model_digest=networks.bundle.digest, outcomes=list(scores), rows=pack_rows(beats.rows)
    )
    pack_tensor(np.stack(list(scores.values()), axis=1), response.scores)
    return response


def evidence(networks: Networks, request: service_pb2.ExplainRequest) -> data_pb2.Evidence:
    bundle, message = networks.bundle, request.morphs
    plan = make_plan(bundle.manifest, bundle.digest, unpack_options(request.options))
    asked = plan.options.course.request(pick_outcome(plan.outcomes, message.outcome))
    if (count := len(message.rows)) > MAX_EXPLAINED:
        raise InputError(f"there are {count:,} morphs; explain up to {MAX_EXPLAINED} in a call")
    is_whole = (
        len(message.status) == count
        and set(message.status) <= set(data_pb2.Status.values()[1:])
        and message.starts.shape == [count, *bundle.manifest.shape]
        and message.latents.shape == [count, asked.frames, len(networks.latent_covariance)]
        and list(message.strips.shape) in ([], [count, strip_width(bundle.manifest.strips)])
    )
    if not is_whole:
        raise InputError(
            "the morphs don't fit the options; send them as they came, in VIEW_LATENTS"
        )
    morphs = unpack_morphs(message, Origin.of(bundle, asked), networks.cpu_decoder)
    return pack_evidence(explain(networks, morphs))
