ARG BASE_IMAGE=node:24-slim

# The bundle is the same for every platform, so it is built once, natively.
FROM --platform=$BUILDPLATFORM $BASE_IMAGE AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN node tools/build.js

FROM $BASE_IMAGE
COPY --from=build /source/dist/capi-hetzner.js /capi-hetzner.mjs
USER 65532:65532
ENTRYPOINT ["node", "/capi-hetzner.mjs"]
CMD ["run"]
