# The bundle is the same for every platform, so it is built once, natively.
FROM --platform=$BUILDPLATFORM node:24-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN node tools/build.js

FROM node:24-slim
COPY --from=build /source/dist/capi-hetzner.js /capi-hetzner.mjs
USER 65532:65532
ENTRYPOINT ["node", "/capi-hetzner.mjs"]
CMD ["run"]
