"""The serving peer: LitServe with dynamic batching around the PyTorch baseline, on loopback.

A request is a beat's bytes. The answer is the bytes of that beat, its latent path and its scores.
"""

import argparse
from typing import Annotated

import litserve
import numpy as np
import torch
from autograd import Autograd
from fastapi import Body, Response
from twins import twin

BYTES = "application/octet-stream"


class Morphing(litserve.LitAPI):
    def setup(self, device: str) -> None:
        torch.set_num_threads(1)
        self.peer, self.shape = Autograd(twin("mlp")), twin("mlp").bundle.spec.shape

    def decode_request(self, request: Annotated[bytes, Body(media_type=BYTES)]) -> np.ndarray:
        return np.frombuffer(request, np.float32).reshape(self.shape)

    def batch(self, inputs: list[np.ndarray]) -> np.ndarray:
        return np.stack(inputs)

    def predict(self, beats: np.ndarray) -> np.ndarray:
        beats = torch.from_numpy(beats)
        latents, scores = self.peer(beats)
        return torch.cat([beats.flatten(1), latents.flatten(1), scores.sigmoid()], dim=1).numpy()

    def encode_response(self, output: np.ndarray) -> Response:
        return Response(output.tobytes(), media_type=BYTES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("batch_timeout", type=float)
    parser.add_argument("workers", type=int)
    arguments = parser.parse_args()
    api = Morphing(max_batch_size=64, batch_timeout=arguments.batch_timeout)
    server = litserve.LitServer(api, "cpu", 1, arguments.workers, fast_queue=True)
    server.run("127.0.0.1", arguments.port, 1, "error", generate_client_file=False)


if __name__ == "__main__":
    main()
