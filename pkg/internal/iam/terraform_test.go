package iam

import (
	"encoding/json"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/awsapi"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/tests/golden"
)

// TestTerraformTablesAreCurrent writes what the Terraform module needs to know from the code.
func TestTerraformTablesAreCurrent(t *testing.T) {
	type source struct {
		Action awsapi.Action    `json:"action"`
		Facts  []rules.FactKind `json:"facts"`
		// Scope is a format that takes the partition and the cluster.
		Scope string `json:"scope"`
	}
	type clusterNameTag struct {
		Key string `json:"key"`
		Sid string `json:"sid"`
	}
	tables := struct {
		Notice          string           `json:"notice"`
		Sources         []source         `json:"sources"`
		NodeFacts       []rules.FactKind `json:"nodeFacts"`
		ClusterNameTags []clusterNameTag `json:"clusterNameTags"`
		Reserved        []string         `json:"reserved"`
		ValuesKeys      []string         `json:"valuesKeys"`
	}{
		Notice: "Generated from the code by `make generate`.", NodeFacts: kindsOf(rules.NodeFacts), Reserved: policy.ReservedTagPatterns(),
		ValuesKeys: config.ValuesKeys,
	}
	for _, s := range facts.All {
		entry := source{Action: s.Action, Facts: kindsOf(s.Specs())}
		if s.Scope != nil {
			entry.Scope = s.Scope("%s", "%s")
		}
		tables.Sources = append(tables.Sources, entry)
	}
	for _, key := range policy.ClusterNameTags {
		tables.ClusterNameTags = append(tables.ClusterNameTags, clusterNameTag{Key: key, Sid: sidFor(key)})
	}
	text, err := json.MarshalIndent(tables, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	golden.Check(t, "../../../deploy/terraform/generated.json", string(text)+"\n")
}

func kindsOf(specs []rules.FactSpec) (kinds []rules.FactKind) {
	for _, spec := range specs {
		kinds = append(kinds, spec.Kind)
	}
	return kinds
}
