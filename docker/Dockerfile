# One framework and samestep. It needs BuildKit, or Podman 4.3 or newer. From the checkout's top folder:
#   docker buildx build -f docker/Dockerfile --build-arg FRAMEWORK=torch -t samestep-torch:cpu .
# docs/images.md lists the arguments, and what to pass behind a mirror.
ARG BASE_IMAGE=debian:bookworm-slim

# Stands in for a folder of wheels: --build-context wheels=DIR.
FROM ${BASE_IMAGE} AS wheels

# Python and the packages that samestep itself needs. Every framework's image shares these layers.
FROM ${BASE_IMAGE} AS driver
ARG PACKAGES=""
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      ca-certificates libgomp1 libquadmath0 python3.11-venv ${PACKAGES} >/dev/null \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
COPY docker/requirements.txt docker/with-sources /opt/samestep/
RUN --mount=type=secret,id=certificates --mount=type=secret,id=indexes \
    cd /opt/samestep \
 && python3.11 -m venv /tmp/pip \
 && sh with-sources /tmp/pip/bin/pip install --quiet uv -c requirements.txt \
 && sh with-sources /tmp/pip/bin/uv venv --quiet --python python3.11 driver \
 && sh with-sources /tmp/pip/bin/uv pip install --quiet --compile-bytecode --python driver -r requirements.txt \
 && echo /opt/samestep/code > driver/lib/python3.11/site-packages/samestep.pth \
 && rm -rf /tmp/*

# The only stage that sees the source. It leaves the code, and the list of the framework's packages.
FROM driver AS source
ARG FRAMEWORK
ARG VERSION=""
ARG DEVICE=cpu
COPY . /source
RUN --mount=type=secret,id=certificates --mount=type=secret,id=indexes --mount=type=bind,from=wheels,target=/wheels \
    cd /opt/samestep \
 && sh with-sources driver/bin/uv pip install --quiet --compile-bytecode --python driver --no-deps --target code /source \
 && sh with-sources driver/bin/python -m samestep.environments.images.baking "${FRAMEWORK}" "${VERSION}" "${DEVICE}" pins

# The framework comes before the code, so that it is installed again only when its list changes.
FROM driver
COPY --from=source /opt/samestep/pins /opt/samestep/pins
RUN --mount=type=secret,id=certificates --mount=type=secret,id=indexes --mount=type=bind,from=wheels,target=/wheels \
    cd /opt/samestep/pins \
 && sh ../with-sources ../driver/bin/uv venv --quiet --python python3.11 ../framework \
 && sh ../with-sources xargs -a arguments ../driver/bin/uv pip install --quiet --compile-bytecode --python ../framework \
 && useradd --uid 65532 --no-create-home --home-dir /tmp nonroot \
 && mkdir /results \
 && rm -rf /tmp/*
COPY --from=source /opt/samestep/code /opt/samestep/code

ARG BASE_IMAGE
ARG FRAMEWORK
ARG DEVICE=cpu
LABEL org.opencontainers.image.title="samestep ${FRAMEWORK} ${DEVICE}" \
      org.opencontainers.image.description="Times ${FRAMEWORK}'s training steps, after checking them against a reference" \
      org.opencontainers.image.licenses="MIT" \
      org.opencontainers.image.base.name="${BASE_IMAGE}"
# USER is for libraries that ask for the name of a user whom --user made up.
ENV HOME=/tmp USER=nonroot LANG=C.UTF-8 SAMESTEP_CACHE=/tmp/cache
WORKDIR /results
USER 65532:65532
ENTRYPOINT ["/opt/samestep/driver/bin/python", "-I", "-m", "samestep.cli.entry"]
