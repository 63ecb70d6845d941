# A worker has no port and needs no probe: it exits if the server stays away, and the server drops
# one that hangs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tunesmith-workers
spec:
  replicas: 4
  selector:
    matchLabels:
      app: tunesmith-worker
  template:
    metadata:
      labels:
        app: tunesmith-worker
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 7070
        seccompProfile:
          type: RuntimeDefault
      # Two workers on one node would disturb each other's times.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app: tunesmith-worker
      containers:
        - name: worker
          image: tunesmith-worker
          args:
            - --server=tunesmith:7070
            - --tls-ca=/keys/server.crt
            - --token-file=/keys/worker.token
          # The limit sets the threads. Under the kubelet's static CPU policy, equal requests and
          # limits give the worker cores of its own.
          resources:
            requests: { cpu: "4", memory: 8Gi }
            limits: { cpu: "4", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: cache, mountPath: /tmp }
      volumes:
        - name: keys
          secret:
            secretName: tunesmith
            defaultMode: 0440
            items:
              - { key: server.crt, path: server.crt }
              - { key: worker.token, path: worker.token }
        - name: cache
          emptyDir: {}
