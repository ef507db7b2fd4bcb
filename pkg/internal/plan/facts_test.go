package plan_test

import (
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// The tests inside the package cannot import facts, which imports the package.
func init() { plan.TestFacts = facts.Specs() }
