# Three replicas with a GPU each, three NATS nodes, and a router behind the Service `jointrank`.
# Build the image with `--build-arg EXTRAS=cuda13,nats`, and add `nats-password` to the Secret.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
  - ../../../cluster
  - nats.yaml
  - replicas.yaml
  - router.yaml
patches:
  - path: replicas.patch.yaml
  # The router knows replicas by name, which a Deployment's pods do not keep.
  - target: {kind: Deployment, name: jointrank}
    options: {allowKindChange: true}
    patch: |-
      - {op: replace, path: /kind, value: StatefulSet}
      - {op: remove, path: /spec/strategy}
      - {op: add, path: /spec/serviceName, value: jointrank-replicas}
      - {op: add, path: /spec/podManagementPolicy, value: Parallel}
  - patch: |-
      apiVersion: v1
      kind: Service
      metadata: {name: jointrank}
      spec:
        selector: {app.kubernetes.io/name: jointrank-router}
  - patch: |-
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: jointrank}
