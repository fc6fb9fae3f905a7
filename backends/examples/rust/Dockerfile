FROM rust:1.95-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release

FROM gcr.io/distroless/cc-debian13
COPY --from=build /source/target/release/backend /backend
USER 65532:65532
ENV HOST=0.0.0.0
CMD ["/backend"]
