apiVersion: apps/v1
kind: Deployment
metadata:
  name: jointrank
spec:
  replicas: 3 # each has a line in haproxy.cfg and a variable in router.yaml
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: jointrank}
      containers:
        - name: jointrank
          env:
            - name: JOINTRANK_NATS
              value: jointrank-nats-0.jointrank-nats:4222,jointrank-nats-1.jointrank-nats:4222,jointrank-nats-2.jointrank-nats:4222
            - name: JOINTRANK_NATS_USER
              value: jointrank
            - name: JOINTRANK_NATS_PASSWORD
              valueFrom:
                secretKeyRef: {name: jointrank, key: nats-password}
            # Its boards move to the other GPUs while it restarts.
            - name: JOINTRANK_ON_FAULT
              value: exit
      volumes:
        - name: data # compile caches, and tables on their way in or out
          persistentVolumeClaim: null
          emptyDir:
            sizeLimit: 12Gi
