# For Compose 1.29 and later. No TLS here: the control link is on an internal network, and the base station's
# ports are published on 127.0.0.1 only. docs/deployment.md lists the variables, and has the set-up with TLS.
x-node: &node
  user: ${PSILINK_USER:-10001:10001}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # The shipped models are in the images, so /models is read only if PSILINK_MODELS names a folder of your own.
  entrypoint: [sh, -c, 'exec psilink "$$@" $${OWN_MODELS:+--model /models}', psilink]
  environment:
    OWN_MODELS: ${PSILINK_MODELS:-}
  volumes:
    - { type: bind, source: "${PSILINK_MODELS:-./shared/models}", target: /models, read_only: true }

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  args: # Compose 1.29 passes an argument with no value as an empty one, so the Dockerfile's defaults are repeated
    BASE_IMAGE: ${BASE_IMAGE:-python:3.11-slim-bookworm}
    TORCH_PIP_OPTIONS: ${TORCH_PIP_OPTIONS:---index-url https://download.pytorch.org/whl/cpu}

services:
  irs:
    <<: *node
    build: { <<: *build, target: irs }
    command: [irs, --host, 0.0.0.0, --insecure]
    networks: [control]
    restart: unless-stopped
    cpus: 1
    mem_limit: 320m # the node's budget for its largest surface, and room for the health check

  bs:
    <<: *node
    build: { <<: *build, target: bs }
    command: [bs, --host, 0.0.0.0, --insecure, --irs, "irs:50053"]
    networks: [clients, control]
    ports:
      - "127.0.0.1:${PSILINK_HOST_PORT:-50051}:50051"
      - "127.0.0.1:${PSILINK_HOST_HTTP_PORT:-50052}:50052"
    restart: unless-stopped
    depends_on:
      irs: { condition: service_healthy }

  bench:
    <<: *node
    build: { <<: *build, target: bs }
    profiles: [bench]
    entrypoint: [sh, -c, 'exec psilink bench --irs irs:50053 --bs bs:50051 "$$@" $${OWN_MODELS:+--model /models}', psilink]
    command: [--codec, beam]
    networks: [control]
    healthcheck: { disable: true }
    depends_on:
      bs: { condition: service_healthy }

networks:
  clients:
  control:
    internal: true
