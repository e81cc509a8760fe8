FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM node:22-bookworm-slim
ENV NODE_ENV=production BATON_ARCHIVE=/archive
WORKDIR /app
COPY --from=build /app ./
# A new volume takes its owner and mode from the folder that it is mounted on.
RUN ln -s /app/dist/src/cli/main.js /usr/local/bin/baton && install -d -o node -g node -m 700 /archive
# The image's `node` user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 7300
CMD ["baton", "worker"]
