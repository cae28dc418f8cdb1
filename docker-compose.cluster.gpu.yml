# docker compose -f docker-compose.cluster.yml -f docker-compose.cluster.gpu.yml up
# The host needs three GPUs, and NVIDIA's driver and Container Toolkit.
x-on-gpu: &on-gpu
  environment:
    JOINTRANK_ENGINE: gpu
    JOINTRANK_ON_FAULT: exit # its boards move to the other GPUs while it restarts

services:
  jointrank-0:
    <<: *on-gpu
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]
  jointrank-1:
    <<: *on-gpu
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]
  jointrank-2:
    <<: *on-gpu
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["2"], capabilities: [gpu]}]
