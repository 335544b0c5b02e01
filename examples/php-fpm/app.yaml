apiVersion: machineid.dev/v1alpha1
kind: MachineIdNamespace
metadata:
  name: php-fpm
spec:
  machineBits: 10
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: php-fpm
spec:
  replicas: 3
  selector:
    matchLabels:
      app: php-fpm
  template:
    metadata:
      labels:
        app: php-fpm
        machineid.dev/namespace: php-fpm
      annotations:
        machineid.dev/count: "4" # one for each worker
        machineid.dev/containers: app # nginx needs none
    spec:
      containers:
        - name: app
          image: ${IMAGE} # built from the Dockerfile beside this file
        - name: nginx
          image: docker.io/library/nginx:stable
          command: [nginx, -e, stderr, -c, /config/nginx.conf]
          securityContext:
            runAsUser: 65532
          volumeMounts:
            - {name: nginx, mountPath: /config}
      volumes:
        - name: nginx
          configMap: {name: php-fpm-nginx}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: php-fpm-nginx
data:
  nginx.conf: |
    daemon off;
    error_log stderr;
    pid /tmp/nginx.pid;
    events {}
    http {
      access_log off;
      # The image's own folders are writable only by root.
      client_body_temp_path /tmp/body;
      fastcgi_temp_path /tmp/fastcgi;
      proxy_temp_path /tmp/proxy;
      scgi_temp_path /tmp/scgi;
      uwsgi_temp_path /tmp/uwsgi;
      server {
        listen 8000;
        location / {
          fastcgi_pass 127.0.0.1:9000;
          fastcgi_param SCRIPT_FILENAME /app/index.php;
          fastcgi_param REQUEST_METHOD $request_method;
        }
      }
    }
