# docker build --file Containerfile --tag orq-sql .
FROM docker.io/library/rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release -p orq-sql --all-features

FROM docker.io/library/debian:bookworm-slim
RUN useradd --system --uid 7400 --home-dir /var/lib/orq-sql orq-sql && install -d -m 700 -o orq-sql /var/lib/orq-sql
COPY --from=build /source/target/release/orq-sql /usr/local/bin/
USER 7400
VOLUME /var/lib/orq-sql
EXPOSE 7400
ENTRYPOINT ["orq-sql"]
CMD ["party", "--home", "/var/lib/orq-sql", "--listen", "0.0.0.0:7400"]
