FROM docker.io/library/node:22-slim
WORKDIR /app
COPY . .
RUN npm ci
USER 65532
ENTRYPOINT ["node", "primary.js"]
