apiVersion: v1
kind: Service
metadata:
  name: tunesmith
spec:
  selector:
    app: tunesmith-server
  ports:
    - name: grpc
      port: 7070
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tunesmith-server
spec:
  replicas: 1 # It is the one writer of its database.
  serviceName: tunesmith
  selector:
    matchLabels:
      app: tunesmith-server
  template:
    metadata:
      labels:
        app: tunesmith-server
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 7070
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: tunesmith
          args:
            - serve
            - --db=/data/team.db
            - --listen=0.0.0.0:7070
            - --metrics=0.0.0.0:9090
            - --tls-cert=/keys/server.crt
            - --tls-key=/keys/server.key
            - --tokens=/keys/tokens
          ports:
            - name: grpc
              containerPort: 7070
            - name: metrics
              containerPort: 9090
          # The kubelet's gRPC probes cannot use TLS. The metrics open once calls are served.
          startupProbe:
            httpGet: { path: /metrics, port: metrics }
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            tcpSocket: { port: grpc }
          livenessProbe:
            httpGet: { path: /metrics, port: metrics }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: keys, mountPath: /keys, readOnly: true }
            - { name: cache, mountPath: /tmp }
      volumes:
        - name: keys
          secret:
            secretName: tunesmith
            defaultMode: 0440
            items:
              - { key: server.crt, path: server.crt }
              - { key: server.key, path: server.key }
              - { key: tokens, path: tokens }
        - name: cache
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
