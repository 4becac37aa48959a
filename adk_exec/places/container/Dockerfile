# The image of `adk-exec --docker`. `adk-exec docker build` builds it.
FROM docker.io/library/node:22-bookworm-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates curl fd-find git jq procps python3 ripgrep \
    && rm -rf /var/lib/apt/lists/*

# The versions that adk-exec is tested with.
RUN npm install --global \
        @anthropic-ai/claude-code@2.1.358 \
        @earendil-works/pi-coding-agent@1.10.0 \
        @google/gemini-cli@0.72.0 \
        @openai/codex@0.177.3 \
        opencode-ai@1.19.5 \
    && npm cache clean --force

# An update would be lost with the container.
ENV LANG=C.UTF-8 DISABLE_AUTOUPDATER=1 OPENCODE_DISABLE_AUTOUPDATE=1 PI_SKIP_VERSION_CHECK=1
