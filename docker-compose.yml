# No TLS here: the control link is on an internal network, and the base station's ports are published
# on 127.0.0.1 only. docs/deployment.md has the set-up for more than one machine.
name: psilink

x-node: &node
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    # PSILINK_MODELS=./my-models docker compose up: a bundle, or a folder of bundles, for both nodes.
    - ${PSILINK_MODELS:-./shared/models}:/models:ro

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  args: [BASE_IMAGE, TORCH_PIP_OPTIONS]

services:
  irs:
    <<: *node
    build: { <<: *build, target: irs }
    command: [irs, --host, 0.0.0.0, --insecure, --model, /models, --latency-budget-ms, "20", --memory-budget-mib, "128"]
    networks: [control]
    restart: unless-stopped
    cpus: 1
    mem_limit: 160m # the node's budget, and room for the health check

  bs:
    <<: *node
    build: { <<: *build, target: bs }
    command: [bs, --host, 0.0.0.0, --insecure, --model, /models, --irs, "irs:50053"]
    networks: [clients, control]
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:50052:50052"]
    restart: unless-stopped
    depends_on:
      irs: { condition: service_healthy }

  bench:
    <<: *node
    build: { <<: *build, target: bs }
    profiles: [bench]
    entrypoint: [psilink, bench, --model, /models, --irs, "irs:50053", --bs, "bs:50051"]
    command: []
    networks: [control]
    healthcheck: { disable: true }
    depends_on:
      bs: { condition: service_healthy }

networks:
  clients:
  control:
    internal: true
