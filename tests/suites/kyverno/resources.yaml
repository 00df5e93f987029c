apiVersion: v1
kind: Pod
metadata: {name: web, namespace: shop, labels: {tier: front}}
spec:
  containers: [{name: web, image: web:1, args: ["${HOME}"]}]
---
apiVersion: v1
kind: Pod
metadata: {name: agent}
spec:
  hostNetwork: true
  containers: [{name: agent, image: agent:1}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: proxy, namespace: shop}
spec:
  replicas: 5
  template:
    spec:
      hostNetwork: true
      containers: [{name: web, image: web:1}]
