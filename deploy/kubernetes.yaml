# Replicas behind nginx, which finds them by DNS and routes by key id. docs/operating.md has the steps.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: veilray
spec:
  selector:
    matchLabels: { app: veilray }
  template:
    metadata:
      labels: { app: veilray }
    spec:
      automountServiceAccountToken: false
      # A Service named veilray would otherwise add VEILRAY_ variables of its own.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      containers:
        - name: veilray
          image: veilray:0.1.0
          args: [serve, --threads=2, --memory=5000, --drain=15, --trusted-proxy=10.0.0.0/8]
          ports:
            - { name: http, containerPort: 8080 }
          resources:
            requests: { cpu: "2", memory: 5000M }
            limits: { memory: 5000M }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
---
apiVersion: v1
kind: Service
metadata:
  name: veilray-replicas
spec:
  clusterIP: None
  selector: { app: veilray }
  ports:
    - { name: http, port: 8080 }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: veilray
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: veilray }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
  behavior:
    # Each change moves some clients, who must upload their keys again.
    scaleDown: { stabilizationWindowSeconds: 1800 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: veilray-nginx
spec:
  replicas: 2
  selector:
    matchLabels: { app: veilray-nginx }
  template:
    metadata:
      labels: { app: veilray-nginx }
    spec:
      automountServiceAccountToken: false
      containers:
        - name: nginx
          # 1.27.3 is the first that follows a name's addresses as they change.
          image: docker.io/library/nginx:1.28
          command: [nginx, -c, /config/nginx.conf, -e, stderr, -g, daemon off;]
          ports:
            - { name: http, containerPort: 8080 }
          resources:
            requests: { cpu: 250m, memory: 256M }
            limits: { memory: 512M }
          readinessProbe:
            tcpSocket: { port: http }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: scratch, mountPath: /tmp }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 101
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
      volumes:
        - { name: config, configMap: { name: veilray-nginx } }
        - { name: scratch, emptyDir: { medium: Memory, sizeLimit: 1M } }
---
apiVersion: v1
kind: Service
metadata:
  name: veilray
spec:
  # Give it a certificate before making it a LoadBalancer, with externalTrafficPolicy: Local to keep addresses.
  type: ClusterIP
  selector: { app: veilray-nginx }
  ports:
    - { name: http, port: 80, targetPort: http }
