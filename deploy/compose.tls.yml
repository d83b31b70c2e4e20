# Mutual TLS, with the folders that `psilink certs` writes. Only their owner can read the keys, so the containers run as you:
#   PSILINK_USER=$(id -u):$(id -g) docker compose -f docker-compose.yml -f deploy/compose.tls.yml up
x-tls: &tls
  user: ${PSILINK_USER:?set it to the owner of the keys, as UID:GID}
  environment:
    PSILINK_TLS: /tls

services:
  irs:
    <<: *tls
    volumes: [{ type: bind, source: "${PSILINK_CERTS:-./certs}/irs", target: /tls, read_only: true }]
  bs:
    <<: *tls
    volumes: [{ type: bind, source: "${PSILINK_CERTS:-./certs}/bs", target: /tls, read_only: true }]
  bench:
    <<: *tls
    volumes: [{ type: bind, source: "${PSILINK_CERTS:-./certs}/client", target: /tls, read_only: true }]
