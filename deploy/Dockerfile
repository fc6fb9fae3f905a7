# From the root of the repository: docker build --file deploy/Dockerfile --tag IMAGE .
# scripts/image makes the same image without Docker.
FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN scripts/image --directory /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/local/bin
EXPOSE 8443 9090
ENTRYPOINT ["/usr/local/bin/admission-gateway"]
CMD ["--help"]
