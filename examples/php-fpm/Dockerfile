FROM docker.io/library/php:8-fpm
WORKDIR /app
COPY . .
USER 65532
ENTRYPOINT ["sh", "start.sh"]
