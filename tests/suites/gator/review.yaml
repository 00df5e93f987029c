apiVersion: admission.k8s.io/v1
kind: AdmissionReview
request:
  operation: DELETE
  userInfo: {username: intern}
  oldObject: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}}
