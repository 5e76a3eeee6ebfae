"""Evidence as a message."""

from collections.abc import Sequence

import numpy as np

from ekgmorph.evidence.evidence import Evidence
from ekgmorph.results.morphs import Morphs
from ekgmorph.v1 import data_pb2
from ekgmorph.wire.basics import pack_tensor, unpack_tensor


def pack_evidence(evidence: Evidence) -> data_pb2.Evidence:
    measured = evidence.measurements.columns()
    message = data_pb2.Evidence(outcomes=list(evidence.scores), measurement_names=list(measured))
    for name in ("attribution", "by_part", "judged", "transfer"):
        pack_tensor(getattr(evidence, name), getattr(message, name))
    pack_tensor(np.stack(list(evidence.scores.values()), axis=1), message.scores)
    pack_tensor(np.stack(list(measured.values()), axis=1), message.measurements)
    return message


def unpack_evidence(messages: Sequence[data_pb2.Evidence], morphs: Morphs) -> Evidence:
    attribution, scores, judged, transfer = (
        np.concatenate([unpack_tensor(getattr(message, name)) for message in messages])
        for name in ("attribution", "scores", "judged", "transfer")
    )
    by_outcome = dict(zip(messages[0].outcomes, scores.swapaxes(0, 1), strict=True))
    return Evidence(morphs, attribution, by_outcome, judged, transfer)
