# docker compose -f docker-compose.cluster.yml up
# Three replicas, three NATS nodes and a router, on this host's loopback. It needs no GPU; for three,
# add `-f docker-compose.cluster.gpu.yml`.
name: jointrank-cluster

x-guarded: &guarded
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-nats: &nats
  <<: *guarded
  image: ${NATS_IMAGE:-nats:2.15}
  command: [--config, /etc/nats/nats.conf]

x-nats-environment: &nats-environment
  NATS_PASSWORD: '"${JOINTRANK_NATS_PASSWORD:?set it to the output of openssl rand -hex 32}"'
  NATS_ROUTES: >-
    ["nats://route:${JOINTRANK_NATS_PASSWORD}@nats-0:6222",
    "nats://route:${JOINTRANK_NATS_PASSWORD}@nats-1:6222",
    "nats://route:${JOINTRANK_NATS_PASSWORD}@nats-2:6222"]

x-replica: &replica
  <<: *guarded
  build:
    context: .
    args:
      EXTRAS: cuda13,nats
  pull_policy: build
  environment:
    JOINTRANK_WRITE_KEYS: ${JOINTRANK_WRITE_KEYS:?set it to a long random key, such as the output of openssl rand -hex 32}
    JOINTRANK_READ_KEYS:
    JOINTRANK_NATS: nats-0:4222,nats-1:4222,nats-2:4222
    JOINTRANK_NATS_USER: jointrank
    JOINTRANK_NATS_PASSWORD: ${JOINTRANK_NATS_PASSWORD}
  tmpfs: [/tmp]
  stop_grace_period: 30s
  depends_on: [nats-0, nats-1, nats-2]

services:
  router:
    <<: *guarded
    image: haproxy:2.6
    environment:
      REPLICA_0: jointrank-0:8000
      REPLICA_1: jointrank-1:8000
      REPLICA_2: jointrank-2:8000
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["./deploy/cluster/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

  # A replica's volume holds only compile caches.
  jointrank-0: {<<: *replica, volumes: ["cache-0:/data"]}
  jointrank-1: {<<: *replica, volumes: ["cache-1:/data"]}
  jointrank-2: {<<: *replica, volumes: ["cache-2:/data"]}

  nats-0:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-0}
    volumes: ["nats-0:/data", &config "./deploy/cluster/nats.conf:/etc/nats/nats.conf:ro"]
  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-1}
    volumes: ["nats-1:/data", *config]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-2}
    volumes: ["nats-2:/data", *config]

volumes:
  cache-0:
  cache-1:
  cache-2:
  nats-0:
  nats-1:
  nats-2:
