# From the repository's root:
#   docker build -f deploy/Dockerfile --target service -t ekgmorph-service .
#   docker build -f deploy/Dockerfile --target worker -t ekgmorph-worker .
# The service's image also runs CPU workers. --build-arg EXTRAS=train adds PyTorch.
FROM python:3.11-slim-bookworm AS base
ARG EXTRAS=
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS:+[$EXTRAS]}" \
    && useradd --uid 10001 ekgmorph \
    && install --directory --owner 10001 --mode 700 /store
ENV EKGMORPH_STORE=/store EKGMORPH_MONITOR_LISTEN=0.0.0.0:9090
EXPOSE 9090
HEALTHCHECK --start-period=2m CMD ["python", "-c", "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s/readyz' % os.environ['EKGMORPH_MONITOR_LISTEN'].split(':')[-1], timeout=10)"]
ENTRYPOINT ["ekgmorph"]

FROM base AS worker
# The CUDA and cuDNN libraries come as wheels, so only the driver is needed from the host.
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt "/source[cuda]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility EKGMORPH_DEVICE=cuda
USER 10001
CMD ["worker"]

FROM base AS service
ENV EKGMORPH_LISTEN=0.0.0.0:50051
EXPOSE 50051
USER 10001
CMD ["serve"]
