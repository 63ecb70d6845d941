# Tunes what builds lack, on whichever workers are idle. All its state is in the server's database.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tunesmith-watcher
spec:
  replicas: 1 # A second would tune the same misses.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: tunesmith-watcher
  template:
    metadata:
      labels:
        app: tunesmith-watcher
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7070
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: watcher
          image: tunesmith
          args:
            - --missing
            - --watch
            - --retry # A new release may tune what the last could not.
            - --server=tunesmith:7070
            - --wait=10m
            - --tls-ca=/keys/server.crt
            - --token-file=/keys/tune.token
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { cpu: "8", memory: 8Gi }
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
              - { key: tune.token, path: tune.token }
        - name: cache
          emptyDir: {}
