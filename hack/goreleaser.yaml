# The configuration of `make release`, which fills in the targets and the environment.
version: 2
project_name: aws-node-labeler

snapshot:
  version_template: '{{ trimprefix .Env.VERSION "v" }}'

builds:
- id: manager
  main: ./cmd/aws-cloud-controller-manager
  binary: aws-cloud-controller-manager-{{ .Env.TAG }}-{{ .Os }}-{{ .Arch }}
  targets: [PLATFORMS]
  ldflags: ["{{ .Env.LDFLAGS }}"]
  no_unique_dist_dir: true
- id: plugin
  main: ./cmd/kubectl-node_labeler
  binary: kubectl-node_labeler-{{ .Env.VERSION }}-{{ .Os }}-{{ .Arch }}
  targets: [PLUGIN_PLATFORMS]
  mod_timestamp: "{{ .CommitTimestamp }}"
  ldflags: ["{{ .Env.LDFLAGS }}"]
  no_unique_dist_dir: true

archives:
# krew installs only from an archive.
- id: krew
  ids: [plugin]
  name_template: kubectl-node_labeler-{{ .Env.VERSION }}-{{ .Os }}-{{ .Arch }}
  # With these and mod_timestamp set, the archive is the same on every machine.
  builds_info: {owner: root, group: root, mode: 0755}
  files:
  - src: LICENSE
    info: {owner: root, group: root, mode: 0644, mtime: "{{ .CommitDate }}"}

sboms:
- artifacts: binary
  documents: ["{{ .ArtifactName }}.spdx.json"]
  args: [$artifact, --output, spdx-json=$document]
  env: [SYFT_CHECK_FOR_APP_UPDATE=false]

checksum:
  name_template: SHA256SUMS
  # By itself, goreleaser would leave out the plain binaries.
  ids: [none]
  extra_files:
  - glob: dist/*-{{ .Env.VERSION }}-*

krews:
- name: node-labeler
  ids: [krew]
  url_template: "{{ .Env.RELEASE_URL }}/{{ .ArtifactName }}"
  homepage: https://github.com/aws-node-labeler/aws-node-labeler
  short_description: Show how AWS tags become Node labels and taints
  description: |
    Shows the state of aws-node-labeler, previews a change of its
    configuration, and explains why a Node has or lacks a label.
  # goreleaser writes the manifest only if it has a repository to name.
  repository: {owner: kubernetes-sigs, name: krew-index}
  skip_upload: true
