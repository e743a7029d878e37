# Five independent masters on 127.0.0.1:7001 to 7005, for development:
#
#   docker compose -f docker/compose.yaml up -d
#
# QUORATE_PORT_1 to QUORATE_PORT_5 move the ports, and REDIS_IMAGE picks the base
# image. In production, give each master a machine of its own.

x-master: &master
  build:
    context: .
    args:
      - REDIS_IMAGE
  restart: unless-stopped

services:
  master1:
    <<: *master
    ports: ["127.0.0.1:${QUORATE_PORT_1:-7001}:6379"]
  master2:
    <<: *master
    ports: ["127.0.0.1:${QUORATE_PORT_2:-7002}:6379"]
  master3:
    <<: *master
    ports: ["127.0.0.1:${QUORATE_PORT_3:-7003}:6379"]
  master4:
    <<: *master
    ports: ["127.0.0.1:${QUORATE_PORT_4:-7004}:6379"]
  master5:
    <<: *master
    ports: ["127.0.0.1:${QUORATE_PORT_5:-7005}:6379"]
