apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [definitions.yaml]
# Deleting a CRD deletes every resource of its kind, so Flux and Argo CD must never prune these.
commonAnnotations:
  argocd.argoproj.io/sync-options: Delete=false,Prune=false
  kustomize.toolkit.fluxcd.io/prune: disabled
