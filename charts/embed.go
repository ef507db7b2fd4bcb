// Package charts lets the kubectl plugin check values as the Helm chart does.
package charts

import _ "embed" // For go:embed.

// Schema is the chart's JSON Schema.
//
//go:embed aws-node-labeler/values.schema.json
var Schema []byte

// Defaults is the chart's values.yaml.
//
//go:embed aws-node-labeler/values.yaml
var Defaults []byte
