FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md ./
COPY src src
COPY rules rules
RUN cargo install --locked --path . --root /installed

FROM alpine:3.22
# `diff`, `review` and `--since` run git, on a mounted checkout that belongs to another user.
RUN apk add --no-cache git && git config --system safe.directory /work
COPY --from=build /installed/bin/admitlint /usr/local/bin/
USER 65532:65532
WORKDIR /work
ENTRYPOINT ["admitlint"]
CMD ["check"]
