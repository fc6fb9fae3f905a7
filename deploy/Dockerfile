# From the root of the repository: docker build --file deploy/Dockerfile --tag IMAGE .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin admission-gateway \
    && strip target/release/admission-gateway

# glibc, libgcc and the public CAs, with no shell. musl's allocator is slow across threads.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY LICENSE /usr/share/doc/admission-gateway/
COPY --from=build /source/target/release/admission-gateway /usr/local/bin/
USER 65532:65532
EXPOSE 8443 9090
ENTRYPOINT ["/usr/local/bin/admission-gateway"]
CMD ["--help"]
