# One image serves every role: its arguments are those of `evalfleet`. From the repository's root:
#   docker build -f docker/Dockerfile -t evalfleet:0.1.0 .
#   docker build -f docker/Dockerfile -t evalfleet:0.1.0-gpu --target gpu .

# Any image with Python 3.11 or later, and a shell.
ARG BASE_IMAGE=python:3.11-slim-bookworm


FROM ${BASE_IMAGE} AS cpu-dependencies
# For a build with no network.
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS
ARG EXTRAS=kubernetes,mujoco,onnx
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# An empty package stands in for the source, so that an edit does not reinstall the dependencies.
COPY pyproject.toml .
RUN python -m venv /opt/venv \
    && mkdir -p services/evalfleet protos/evalfleet/v1 \
    && touch README.md services/evalfleet/__init__.py \
    && pip install --quiet ".[${EXTRAS}]" && pip uninstall --quiet --yes evalfleet


# The wheels bring CUDA's libraries, and the node's container runtime brings the driver.
FROM cpu-dependencies AS gpu-dependencies
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS
RUN pip install --quiet ".[cuda,warp]" && pip uninstall --quiet --yes evalfleet


FROM cpu-dependencies AS product
ARG PIP_NO_INDEX
ARG PIP_FIND_LINKS
COPY README.md .
COPY protos protos
COPY services services
RUN pip install --quiet --no-deps --prefix /product/opt/venv --ignore-installed . \
    && cp -a /product/opt/venv /opt \
    && NUMBA_CACHE_DIR=/product/opt/kernels evalfleet compile \
    && chmod -R a+rX /product


FROM ${BASE_IMAGE} AS runtime
RUN useradd --uid 10001 --no-create-home --home-dir /tmp evalfleet
COPY docker/entrypoint /usr/local/bin/entrypoint
# Only /tmp need be writable.
ENV PATH=/opt/venv/bin:$PATH HOME=/tmp NUMBA_CACHE_DIR=/tmp/kernels PYTHONUNBUFFERED=1
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 50051 9090
ENTRYPOINT ["sh", "/usr/local/bin/entrypoint"]
CMD ["--help"]


FROM runtime AS gpu
# NVIDIA's container toolkit then refuses, and says why, on a driver older than 580.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility NVIDIA_REQUIRE_CUDA="cuda>=13.0"
# GKE does not use that toolkit. It mounts the driver here, and leaves the search path to the image.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
COPY --from=gpu-dependencies /opt/venv /opt/venv
COPY --from=product /product /


FROM runtime AS cpu
COPY --from=cpu-dependencies /opt/venv /opt/venv
COPY --from=product /product /
