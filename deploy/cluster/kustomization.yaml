# The files that Compose mounts, as ConfigMaps for kubernetes/overlays/cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: jointrank-nats
    files: [nats.conf]
  - name: jointrank-router
    files: [haproxy.cfg]
