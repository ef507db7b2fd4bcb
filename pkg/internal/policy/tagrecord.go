package policy

import (
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

// The tagger keeps its record in this annotation, and seals it with this label.
const (
	TagRecordAnnotation = keys.Namespace + "tagger-record"
	TagSealLabel        = keys.SealDomain + "/tagger-record"
)

// IsTaggersOwn reports whether the fact changes with each tag that the tagger writes. A tag
// that followed it would be written for ever.
func IsTaggersOwn(f rules.Fact) bool {
	return f == rules.Fact{Kind: rules.FactLabel, Key: TagSealLabel} || f == rules.Fact{Kind: rules.FactAnnotation, Key: TagRecordAnnotation}
}
