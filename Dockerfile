# One image for the server and for workers. docs/operations.md says how to run it.
ARG BUILDER=rust:1-bookworm
ARG BASE=debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /source
COPY . .
ARG PROFILE=release
RUN cargo install --locked --path . --profile "${PROFILE}" --root /built

FROM ${BASE}
# A base of your own, such as one with a compiler and GPU drivers, may have these already.
RUN command -v git && command -v bwrap && test -e /etc/ssl/certs/ca-certificates.crt \
    || { apt-get update \
         && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git \
         && rm -rf /var/lib/apt/lists/*; }
RUN echo 'lockstep:x:10001:10001::/var/lib/lockstep:/bin/sh' >> /etc/passwd \
    && echo 'lockstep:x:10001:' >> /etc/group \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/lockstep
COPY --from=build /built/bin/lockstep /usr/local/bin/lockstep
USER 10001:10001
ENV LOCKSTEP_DATA=/var/lib/lockstep LOCKSTEP_LISTEN=0.0.0.0:8080 LOCKSTEP_LOG_FORMAT=json
VOLUME /var/lib/lockstep
EXPOSE 8080
ENTRYPOINT ["/usr/local/bin/lockstep"]
CMD ["server", "--config", "/etc/lockstep/server.toml"]
