package keys_test

import (
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

func init() { keys.ReservedTags = policy.ReservedTagPatterns() }
