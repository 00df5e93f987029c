# Pods as cluster add-ons have them. Between them they have every trait that is common among such software.
apiVersion: v1
kind: Pod
metadata:
  name: node-agent-x7k2q
  annotations: {container.apparmor.security.beta.kubernetes.io/agent: unconfined}
  ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: node-agent, uid: "1", controller: true}]
spec:
  hostNetwork: true
  hostPID: true
  hostIPC: true
  dnsPolicy: ClusterFirstWithHostNet
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
  - {operator: Exists}
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  securityContext: {runAsUser: 0, runAsGroup: 0, fsGroup: 0, seccompProfile: {type: Unconfined}}
  initContainers:
  - name: install
    image: busybox
    command: [sh, -c, cp /plugin /host/opt/cni/bin]
    securityContext: {privileged: true}
  containers:
  - name: agent
    image: registry.example.com/network/agent:latest
    ports: [{containerPort: 80, hostPort: 80}, {containerPort: 9099, hostPort: 9099}]
    securityContext:
      privileged: true
      allowPrivilegeEscalation: true
      readOnlyRootFilesystem: false
      runAsNonRoot: false
      runAsUser: 0
      capabilities: {add: [NET_ADMIN, NET_RAW, SYS_ADMIN, SYS_MODULE, SYS_PTRACE]}
      seLinuxOptions: {type: spc_t, level: s0}
      appArmorProfile: {type: Unconfined}
    volumeMounts:
    - {name: root, mountPath: /host, mountPropagation: Bidirectional}
    - {name: docker, mountPath: /var/run/docker.sock}
    - {name: containerd, mountPath: /run/containerd/containerd.sock}
    - {name: kubelet, mountPath: /var/lib/kubelet}
  volumes:
  - {name: root, hostPath: {path: /}}
  - {name: docker, hostPath: {path: /var/run/docker.sock}}
  - {name: containerd, hostPath: {path: /run/containerd/containerd.sock}}
  - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
---
apiVersion: v1
kind: Pod
metadata:
  name: controller-x7k2q
  labels: {app: controller, k8s-app: controller, app.kubernetes.io/name: controller}
  annotations: {prometheus.io/scrape: "true"}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: controller, uid: "2", controller: true}]
spec:
  serviceAccountName: controller
  automountServiceAccountToken: true
  priorityClassName: system-cluster-critical
  imagePullSecrets: [{name: registry}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}]
  securityContext:
    runAsNonRoot: true
    runAsUser: 65534
    sysctls: [{name: net.ipv4.ip_forward, value: "1"}]
  containers:
  - name: controller
    image: example/controller:v1.2.3
    imagePullPolicy: IfNotPresent
    resources: {requests: {cpu: "1", memory: 1Gi}, limits: {cpu: "8", memory: 16Gi}}
    livenessProbe: {httpGet: {path: /healthz, port: 8080}}
    readinessProbe: {httpGet: {path: /healthz, port: 8080}}
    env: [{name: API_KEY, valueFrom: {secretKeyRef: {name: cloud, key: key}}}]
    envFrom: [{secretRef: {name: cloud}}]
    volumeMounts: [{name: scratch, mountPath: /tmp}, {name: config, mountPath: /etc/config, subPath: config}]
  volumes:
  - {name: scratch, emptyDir: {}}
  - {name: config, configMap: {name: controller}}
  - {name: certificates, secret: {secretName: certificates}}
  - {name: state, persistentVolumeClaim: {claimName: state}}
---
apiVersion: v1
kind: Pod
metadata:
  name: set-up-x7k2q
spec:
  containers: [{name: set-up, image: example/set-up:v1}]
