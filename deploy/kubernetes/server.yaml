# Two servers. Their server.toml has to name a PostgreSQL `database` and a `[store]` bucket.
#   kubectl -n lockstep create secret generic lockstep-server --from-file=server.toml --from-file=app.pem
# Point an Ingress with TLS at the Service. It has to let bodies of 256 MiB through, and answers take 60 s.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lockstep-server
spec:
  replicas: 2
  selector:
    matchLabels: { app: lockstep-server }
  template:
    metadata:
      labels: { app: lockstep-server }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: server
          image: lockstep
          env:
            - { name: LOCKSTEP_GITHUB__PRIVATE_KEY_FILE, value: /etc/lockstep/app.pem }
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 3
          # A server outlasts its database's absence, so that is no reason to restart it.
          livenessProbe:
            tcpSocket: { port: http }
          resources:
            requests: { cpu: 500m, memory: 512Mi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
          volumeMounts:
            - { name: settings, mountPath: /etc/lockstep, readOnly: true }
            - { name: data, mountPath: /var/lib/lockstep }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, secret: { secretName: lockstep-server } }
        # It holds only git mirrors, which a new pod fetches again.
        - { name: data, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: lockstep
spec:
  selector: { app: lockstep-server }
  ports:
    - { name: http, port: 80, targetPort: http }
