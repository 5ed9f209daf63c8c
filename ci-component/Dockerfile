# Build from the repository's root: docker build --file ci-component/Dockerfile --tag tribunal .

FROM rust:1.95-bookworm AS tribunal
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /out

# OpenCode is one self-contained executable, so Node.js stays out of the final image.
# On x64 it is the baseline build, because many virtual processors hide AVX2.
FROM node:22-bookworm-slim AS opencode
ARG OPENCODE_VERSION=1.19.5
RUN package="opencode-linux-$(node --print "process.arch.replace('x64', 'x64-baseline')")" \
    && npm install --ignore-scripts --no-audit --no-fund --prefix /install "$package@$OPENCODE_VERSION" \
    && install -D "/install/node_modules/$package/bin/opencode" /out/bin/opencode

FROM debian:bookworm-slim
# A runner clones as root, and git distrusts a repository that another user owns.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && git config --system safe.directory '*' \
    && useradd --create-home --uid 10001 tribunal
COPY --from=opencode /out/bin/opencode /usr/local/bin/opencode
COPY --from=tribunal /out/bin/tribunal /usr/local/bin/tribunal
ENV TRIBUNAL_OPENCODE=/usr/local/bin/opencode
# Numeric, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /home/tribunal
RUN tribunal --version && opencode --version
# No entry point: a runner needs to start its own shell.
CMD ["tribunal", "--help"]
