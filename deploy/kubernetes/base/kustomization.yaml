# One server with one GPU and its store on a volume. Make the Secret `jointrank` first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - volume.yaml
labels:
  - pairs:
      app.kubernetes.io/name: jointrank
    includeSelectors: true
