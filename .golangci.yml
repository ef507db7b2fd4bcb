version: "2"
run:
  build-tags: [kubelet, moto, prometheus]
  timeout: 30m
linters:
  default: standard
  enable:
  - bodyclose
  - depguard
  - errorlint
  - gocritic
  - misspell
  - nilerr
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    depguard:
      # Imports point down the table in docs/development/architecture.md.
      rules:
        plugin:
          files: ["**/pkg/plugin/**"]
          deny:
          - pkg: github.com/aws-node-labeler/aws-node-labeler/pkg/ccm
        tagger:
          files: ["**/pkg/internal/tagger/**"]
          deny:
          - pkg: github.com/aws-node-labeler/aws-node-labeler/pkg/internal/labeler
        store:
          files: ["**/pkg/internal/instances/**"]
          deny:
          - pkg: github.com/aws/aws-sdk-go-v2
        pure:
          files:
          - "**/pkg/internal/keys/**"
          - "**/pkg/internal/rules/**"
          - "**/pkg/internal/policy/**"
          - "**/pkg/internal/config/**"
          - "**/pkg/internal/machine/**"
          - "**/pkg/internal/wanted/**"
          - "**/pkg/internal/record/**"
          - "**/pkg/internal/join/**"
          - "**/pkg/internal/plan/**"
          - "**/tagplan/**"
          deny:
          - pkg: github.com/aws/aws-sdk-go-v2
          - pkg: k8s.io/client-go
          - pkg: k8s.io/klog
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/aws-node-labeler/aws-node-labeler]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
