apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: muster
resources: [../base]
images:
  - {name: muster, newName: localhost/muster, newTag: local}
configMapGenerator:
  - {name: muster, envs: [settings.env]}
