# `make image` builds a binary into dist/ and packs it with this file. The binary is
# static and brings its own CA certificates, so it needs no base image.
FROM scratch
ARG TARGETARCH
ARG VERSION
COPY dist/aws-cloud-controller-manager-${VERSION}-linux-${TARGETARCH} /bin/aws-cloud-controller-manager
COPY LICENSE /LICENSE
# Like the stock image, this one sets no USER: manifests written for that one
# may mount files that only root can read. The chart runs it as non-root.
ENTRYPOINT ["/bin/aws-cloud-controller-manager"]
