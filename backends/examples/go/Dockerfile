FROM golang:1.26 AS build
WORKDIR /source
COPY . .
RUN CGO_ENABLED=0 go build -o /backend .

FROM gcr.io/distroless/static-debian13
COPY --from=build /backend /backend
USER 65532:65532
ENV HOST=0.0.0.0
CMD ["/backend"]
