apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - watcher.yaml
  - workers.yaml
# Set these to where you pushed the images of deploy/Dockerfile.
images:
  - name: tunesmith
    newName: tunesmith
  - name: tunesmith-worker
    newName: tunesmith-worker
