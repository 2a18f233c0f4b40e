# Needs the variables IMAGE_REPOSITORY (host/path, with no tag) and REGISTRY_USER, and the secret REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    env:
      IMAGE: ${{ vars.IMAGE_REPOSITORY }}:${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Check that the tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version package.json)"
      - run: make release
      - run: npm pack
      - name: Push the image
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_PASSWORD"
          docker buildx create --use
          docker buildx build --platform linux/amd64,linux/arm64 --tag "$IMAGE" --push .
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --generate-notes out/infrastructure-hetzner/"$GITHUB_REF_NAME"/* ./*.tgz
