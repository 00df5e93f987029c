apiVersion: v1
kind: Service
metadata: {name: web, namespace: shop}
spec: {ports: [{nodePort: 30080}]}
