# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
# The host needs NVIDIA's driver and Container Toolkit.
services:
  jointrank:
    environment:
      JOINTRANK_ENGINE: gpu # without a usable GPU, stop and say why
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
