apiVersion: v1
kind: Service
metadata:
  name: jointrank-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true # the router asks /readyz itself, and more often
  selector: {app.kubernetes.io/name: jointrank}
  ports:
    - {name: http, port: 8000, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jointrank
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: jointrank}
