# The same fleet, with a GPU for each worker.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../kubernetes
patches:
  - target: { kind: Deployment, name: tunesmith-workers }
    patch: |-
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: --target=cuda }
      - { op: add, path: /spec/template/spec/containers/0/resources/requests/nvidia.com~1gpu, value: "1" }
      - { op: add, path: /spec/template/spec/containers/0/resources/limits/nvidia.com~1gpu, value: "1" }
      - { op: remove, path: /spec/template/spec/affinity }
      - op: add
        path: /spec/template/spec/tolerations
        value: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
