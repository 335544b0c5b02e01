ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
# Any base with glibc and libgcc will do, if its glibc is as new as the build image's.
ARG BASE_IMAGE=gcr.io/distroless/cc-debian12:nonroot
# Name an image that holds /machineid to skip the compilation.
ARG BINARY_IMAGE=build

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked && cp target/release/machineid /machineid

FROM ${BINARY_IMAGE} AS binary

FROM ${BASE_IMAGE}
COPY --from=binary /machineid /usr/local/bin/machineid
ENV PATH=/usr/local/bin:/usr/bin:/bin
USER 65532:65532
EXPOSE 8080 8443
ENTRYPOINT ["machineid"]
CMD ["run"]
