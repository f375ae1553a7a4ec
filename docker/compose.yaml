# Every framework's benchmarks on the CPU, one after another, saved in results/ at the checkout's top:
#   mkdir -p results && RUN_AS="$(id -u):$(id -g)" docker compose -f docker/compose.yaml up --build
# OPTIONS holds options of `samestep run`. A framework that fails stops those after it.
# On Arm, end the command with `torch`, which runs all but MXNet.
name: samestep

x-benchmark: &benchmark
  command: run ${OPTIONS:-}
  user: ${RUN_AS:?set RUN_AS to the owner of results/, as UID:GID}
  network_mode: none
  pull_policy: never
  volumes:
    - ${RESULTS:-../results}:/results

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile

services:
  jax:
    <<: *benchmark
    image: samestep-jax:cpu
    build: { <<: *build, args: [BASE_IMAGE, FRAMEWORK=jax] }
  numpy:
    <<: *benchmark
    image: samestep-numpy:cpu
    build: { <<: *build, args: [BASE_IMAGE, FRAMEWORK=numpy] }
    depends_on: { jax: { condition: service_completed_successfully } }
  paddle:
    <<: *benchmark
    image: samestep-paddle:cpu
    build: { <<: *build, args: [BASE_IMAGE, FRAMEWORK=paddle] }
    depends_on: { numpy: { condition: service_completed_successfully } }
  tensorflow:
    <<: *benchmark
    image: samestep-tensorflow:cpu
    build: { <<: *build, args: [BASE_IMAGE, FRAMEWORK=tensorflow] }
    depends_on: { paddle: { condition: service_completed_successfully } }
  torch:
    <<: *benchmark
    image: samestep-torch:cpu
    build: { <<: *build, args: [BASE_IMAGE, FRAMEWORK=torch] }
    depends_on: { tensorflow: { condition: service_completed_successfully } }
  mxnet:  # last, so that no other needs it: it has no build for Arm
    <<: *benchmark
    image: samestep-mxnet:cpu
    build: { <<: *build, args: [BASE_IMAGE, FRAMEWORK=mxnet] }
    depends_on: { torch: { condition: service_completed_successfully } }
