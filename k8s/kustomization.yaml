# evalfleet without Helm. It needs the namespace `evalfleet` and a Secret:
# see docs/how-to/deploy-on-kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [evalfleet.yaml]
images:
  # Where you pushed the image.
  - {name: evalfleet, newName: evalfleet}
