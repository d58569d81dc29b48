# Both stages are Debian 12, so the binary finds the C library that it was linked against.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out

# No shell and no package manager.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /out/bin/allot /usr/local/bin/allot
# By number, or the kubelet cannot tell that it is not root.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/allot"]
CMD ["serve"]
