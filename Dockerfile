# The same image as `make image` builds with no daemon: one static binary, and nothing else.
FROM rust:1.95 AS build
WORKDIR /source
COPY . .
RUN manifests/static-binary.sh /batchgate

FROM scratch
COPY --from=build /batchgate /batchgate
USER 65532:65532
ENTRYPOINT ["/batchgate"]
