FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 culvert \
    && install -d -o culvert -m 700 /etc/culvert/culvert-data
COPY --from=build /source/target/release/culvert /usr/local/bin/
USER culvert
WORKDIR /etc/culvert
# A database in the container's own file system would be lost with it, so one must be named.
ENV CULVERT_LISTEN=0.0.0.0:8080 CULVERT_REQUIRE_DATABASE=true CULVERT_LOG_FORMAT=json
EXPOSE 8080
HEALTHCHECK CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8080/healthz"]
ENTRYPOINT ["culvert"]
CMD ["serve"]
