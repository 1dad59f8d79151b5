# First make the two secrets that the other files name, and put your image here. Then: kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: lockstep
resources: [server.yaml, workers.yaml]
images:
  - { name: lockstep, newName: example.org/lockstep, newTag: 0.1.0 }
